# Evidence Inference: a new question each time, answered from three sentences of a trial report.
# hier-select train recipes/evidence_inference/supervised.yaml
# Data: clone github.com/jayded/evidence-inference, then run
#   python recipes/prepare_data.py evidence_inference evidence-inference/annotations data/trials
# Results: docs/values.md
data:
  path: data/trials
  query_column: query
  rationale_column: rationales
model:
  encoder: ngrams
training:
  output_dir: out/evidence-inference
