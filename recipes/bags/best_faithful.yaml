# The most accurate faithful setting on the five classical sets: the answer is the vote of one
# instance, chosen by best.yaml's prediction. Developed with fold seed 0, and reported on seed 2026.
# hier-select bags cross-validate recipes/bags/best_faithful.yaml --data.path fox
# Results: docs/bags.md
data:
  path: musk1
model:
  architecture: kernel
  pooling: {name: dmis, k: 1}
training:
  repeats: 10
