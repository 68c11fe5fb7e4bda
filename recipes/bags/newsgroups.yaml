# Key instances in the twenty newsgroup sets. Developed on five of them, with fold seed 0.
# hier-select bags cross-validate recipes/bags/newsgroups.yaml --data.path sci_med
# Results: docs/bag-results.md
data:
  path: alt_atheism
model:
  hidden_sizes: [32]
  scaling: global
  soft_loss: 1
  pooling: {name: dmis, k: 1, hidden: 16, decay: 0.9}
training:
  num_train_epochs: 30
  learning_rate: 3.0e-3
  weight_decay: 3
  repeats: 10
