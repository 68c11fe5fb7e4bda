# ERASER Movies from 30% of each review's sentences. No gold rationale is used.
# hier-select train recipes/movies/glove.yaml --model.init_from out/imdb-faithful
# Results: docs/results.md
data:
  path: eraser-benchmark/movie_rationales
  revision: refs/convert/parquet
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: dmis, k: 0.3}
training:
  output_dir: out/movies-glove
  learning_rate: 3.0e-3
  num_train_epochs: 2
  load_best_model_at_end: false  # 200 validation rows cannot tell two epochs apart
