# MILNET: a CNN over each sentence, and an attention-weighted mixture of their predictions.
# hier-select train recipes/imdb/milnet.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  encoder: cnn
  head: mixture
  word_pooling: max
  sentence_pooling: attention
training:
  output_dir: out/imdb-milnet
