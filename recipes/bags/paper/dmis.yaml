# DMIS-GS-K on the paper's schedule, with MI-Net's training settings for MUSK1.
# docs/bags.md has those of the other sets.
# hier-select bags cross-validate recipes/bags/paper/dmis.yaml
data:
  path: musk1
model:
  soft_loss: 0
  pooling:
    name: dmis
    k: 1
    noise: 1
    normalize: instance_norm
    temperature: 5
    decay: 0.9
    decay_every: epoch
    min_temperature: 0.1
    soft_above: null
training:
  weight_init: glorot
  optim: mi_net_sgd
  learning_rate: 5.0e-4
  lr_scheduler_type: constant
  weight_decay: 0.01
  per_device_train_batch_size: 1
  num_train_epochs: 50
