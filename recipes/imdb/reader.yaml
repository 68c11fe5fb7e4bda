# N-grams select five sentences, and a frozen e5-small reads them together.
# hier-select train recipes/imdb/reader.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
  max_test_samples: 5000
model:
  reader: intfloat/e5-small-v2
  freeze_encoder: true
  sentence_pooling: {k: 5}
training:
  output_dir: out/imdb-reader
