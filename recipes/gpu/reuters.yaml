# Reuters-21578 ModApte with a fine-tuned e5-base. Each topic has its own two sentences. Untested.
# accelerate launch --config_file recipes/accelerate/several_gpus.yaml recipes/train.py recipes/gpu/reuters.yaml
data:
  path: rjjan/reuters21578
  revision: refs/convert/parquet
  data_dir: ModApte
  text_column: [title, text]
  label_column: topics
model:
  encoder: intfloat/e5-base-v2
  per_label: true
  sentence_pooling: {name: dmis, k: 2}
training:
  output_dir: out/gpu-reuters
  per_device_train_batch_size: 8
  learning_rate: 5.0e-5
  head_learning_rate: 5.0e-3
  num_train_epochs: 6
  bf16: true
