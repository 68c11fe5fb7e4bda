# The hierarchical attention network: GRUs of 50 a direction, attention of 100.
# hier-select train recipes/imdb/han.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  hidden_size: 50
  word_pooling: {name: attention, hidden: 100}
  sentence_pooling: {name: attention, hidden: 100}
training:
  output_dir: out/imdb-han
