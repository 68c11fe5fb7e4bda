# A GRU selects four sentences, and MiniLM reads only those, together.
# hier-select train recipes/imdb/cascade.yaml
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: dmis, k: 4}
  reader: sentence-transformers/all-MiniLM-L6-v2
training:
  output_dir: out/imdb-cascade
  learning_rate: 1.0e-4
  num_train_epochs: 1
  bf16: true
