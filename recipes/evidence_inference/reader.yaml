# Evidence Inference, with a fine-tuned cross-encoder that reads the n-grams' shortlist.
# It takes 2,000 of the training questions, so that a CPU finishes it.
# hier-select train recipes/evidence_inference/reader.yaml
# Data: clone github.com/jayded/evidence-inference, then run
#   python recipes/prepare_data.py evidence_inference evidence-inference/annotations data/trials
# Results: docs/results.md
data:
  path: data/trials
  query_column: query
  rationale_column: rationales
  max_train_samples: 2000
model:
  encoder: ngrams
  reader: cross-encoder/ms-marco-MiniLM-L6-v2
  shortlist: 4
training:
  output_dir: out/evidence-inference-reader
  learning_rate: 1.0e-4
  per_device_train_batch_size: 8
  num_train_epochs: 1
  eval_strategy: "no"  # One epoch leaves nothing to choose.
