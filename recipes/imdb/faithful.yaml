# IMDB from three sentences a review, with the default settings.
# hier-select train recipes/imdb/faithful.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: dmis, k: 3}
training:
  output_dir: out/imdb-faithful
