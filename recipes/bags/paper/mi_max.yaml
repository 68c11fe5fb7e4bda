# MI-Net with its own max pooling, which is also MI-Max, with MI-Net's training settings for MUSK1.
# docs/bags.md has those of the other sets.
# hier-select bags cross-validate recipes/bags/paper/mi_max.yaml
data:
  path: musk1
model:
  pooling: max
training:
  weight_init: glorot
  optim: mi_net_sgd
  learning_rate: 5.0e-4
  lr_scheduler_type: constant
  weight_decay: 0.01
  per_device_train_batch_size: 1
  num_train_epochs: 50
