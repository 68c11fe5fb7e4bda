# Finds key instances in the twenty newsgroup sets. Developed on them with fold seed 0, and
# reported on seed 42. Training longer raises bag accuracy and lowers key-instance precision.
# hier-select bags cross-validate recipes/bags/newsgroups.yaml --data.path sci_med
# Results: docs/bags.md
data:
  path: alt_atheism
model:
  hidden_sizes: [64]
  scaling: global
  input_dropout: 0.3
  soft_loss: 1
  pooling: {name: dmis, k: 1, hidden: 16, decay: 0.9}
training:
  num_train_epochs: 25
  learning_rate: 2.0e-3
  weight_decay: 3
  repeats: 3
