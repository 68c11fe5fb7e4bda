# The DMIS paper's settings for its synthetic task, whose bags the benchmark generates.
# python -m benchmarks.synthetic_bags figure
data:
  path: synthetic.parquet
model:
  hidden_sizes: [32]
  scaling: none
  dropout: 0
  soft_loss: 0
  pooling:
    name: dmis
    k: 1
    hidden: 32
    noise: 1
    normalize: true
    temperature: 10
    decay: 0.98
    min_temperature: 0.1
    soft_above: null
training:
  num_train_epochs: 4
  per_device_train_batch_size: 64
  learning_rate: 1.0e-3
  lr_scheduler_type: constant
  weight_decay: 0
