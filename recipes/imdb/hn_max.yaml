# HN-Max: the maximum over words, then over sentences.
# hier-select train recipes/imdb/hn_max.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  word_pooling: max
  sentence_pooling: max
training:
  output_dir: out/imdb-hn_max
