# The most accurate setting on the five classical sets. Developed on them with fold seed 0, and
# reported on seed 2026. It is not faithful; best_faithful.yaml is.
# hier-select bags cross-validate recipes/bags/best.yaml --data.path fox
# Results: docs/bags.md
data:
  path: musk1
model:
  architecture: kernel
  pooling: mean
training:
  repeats: 10
