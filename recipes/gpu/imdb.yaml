# e5-base is fine-tuned through the selection of three sentences, on all of IMDB. Untested.
# accelerate launch --config_file recipes/accelerate/several_gpus.yaml recipes/train.py recipes/gpu/imdb.yaml
data:
  path: stanfordnlp/imdb
model:
  encoder: intfloat/e5-base-v2
  sentence_pooling: {name: dmis, k: 3}
  selector_training: {num_train_epochs: 1}
training:
  output_dir: out/gpu-imdb
  per_device_train_batch_size: 8
  learning_rate: 2.0e-5
  head_learning_rate: 3.0e-4
  num_train_epochs: 2
  bf16: true
