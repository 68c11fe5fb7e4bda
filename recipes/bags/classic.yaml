# One hard-selection setting for the five classical sets. Developed on them, with fold seeds 0
# and 1, and reported on seed 42.
# hier-select bags cross-validate recipes/bags/classic.yaml --data.path fox
# Results: docs/bags.md
data:
  path: musk1
model:
  hidden_sizes: [128]
  clip: 2
  pooling: {name: dmis, k: 5, hidden: 16}
training:
  num_train_epochs: 40
  learning_rate: 0.01
  weight_decay: 0.1
  repeats: 10
