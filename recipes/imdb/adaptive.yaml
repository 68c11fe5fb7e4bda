# IMDB from as few sentences as each review needs, two on average.
# hier-select train recipes/imdb/adaptive.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: adaptive, budget: 2}
training:
  output_dir: out/imdb-adaptive
