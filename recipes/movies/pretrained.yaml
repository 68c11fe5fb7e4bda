# ERASER Movies from 30% of the sentences, each read by a fine-tuned MiniLM.
# hier-select train recipes/movies/pretrained.yaml
# Results, of a shorter run: docs/results.md
data:
  path: eraser-benchmark/movie_rationales
  revision: refs/convert/parquet
model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  sentence_pooling: {name: dmis, k: 0.3}
training:
  output_dir: out/movies-pretrained
  per_device_train_batch_size: 8
  learning_rate: 1.0e-4
  num_train_epochs: 2
  bf16: true
