# IMDB from three sentences, each read by a fine-tuned MiniLM.
# hier-select train recipes/imdb/pretrained.yaml
# Results, of a shorter run: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  sentence_pooling: {name: dmis, k: 3}
training:
  output_dir: out/imdb-pretrained
  learning_rate: 1.0e-4
  num_train_epochs: 2
  bf16: true
