# ERASER Movies from 30% of each review's sentences. No gold rationale is used.
# hier-select train recipes/movies/glove.yaml --model.init_from out/imdb-faithful
# Results: docs/rationales.md
data:
  path: eraser-benchmark/movie_rationales
  revision: refs/convert/parquet
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: dmis, k: 0.3}
training:
  output_dir: out/movies-glove
  learning_rate: 1.0e-3
  num_train_epochs: 2
