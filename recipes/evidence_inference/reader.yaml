# Evidence Inference, with a fine-tuned cross-encoder that reads the n-grams' shortlist.
# hier-select train recipes/evidence_inference/reader.yaml
# Data: clone github.com/jayded/evidence-inference, then run
#   python recipes/prepare_data.py evidence_inference evidence-inference/annotations data/trials
data:
  path: data/trials
  query_column: query
  rationale_column: rationales
model:
  encoder: ngrams
  reader: cross-encoder/ms-marco-MiniLM-L6-v2
  shortlist: 6
training:
  output_dir: out/evidence-inference-reader
  learning_rate: 1.0e-4
  per_device_train_batch_size: 8
  num_train_epochs: 1
  bf16: true
