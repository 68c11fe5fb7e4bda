# ERASER Movies. N-grams select 30% of the sentences, and a frozen e5-small reads them together.
# hier-select train recipes/movies/pretrained.yaml
# Results: docs/results.md
data:
  path: eraser-benchmark/movie_rationales
  revision: refs/convert/parquet
model:
  encoder: ngrams
  reader: intfloat/e5-small-v2
  freeze_encoder: true
  sentence_pooling: {k: 0.3}
training:
  output_dir: out/movies-pretrained
