# HN-Mean: the mean over words, then over sentences.
# hier-select train recipes/imdb/hn_mean.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  word_pooling: mean
  sentence_pooling: mean
training:
  output_dir: out/imdb-hn_mean
