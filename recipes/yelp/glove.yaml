# Yelp star ratings from three sentences a review.
# hier-select train recipes/yelp/glove.yaml
# Results: docs/results.md
data:
  path: Yelp/yelp_review_full
  task: rating
  backslash_escapes: true  # This set writes a line break as \n, and a quote as \".
model:
  vectors: glove.6B.50d
  word_dropout: 0.1
  sentence_pooling: {name: dmis, k: 3}
training:
  output_dir: out/yelp-glove
  per_device_train_batch_size: 32
  num_train_epochs: 4
