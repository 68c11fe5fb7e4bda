# e5-small is fine-tuned through the selection of three sentences, on 1,000 reviews.
# hier-select train recipes/imdb/pretrained.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
  max_train_samples: 1000
  max_test_samples: 2000
model:
  encoder: intfloat/e5-small-v2
  sentence_pooling: {name: dmis, k: 3}
  selector_training: {num_train_epochs: 8}  # The new layers first, on the frozen encoder's vectors.
training:
  output_dir: out/imdb-pretrained
  learning_rate: 3.0e-5
  head_learning_rate: 3.0e-4
  num_train_epochs: 1
  eval_strategy: "no"  # One epoch leaves nothing to choose.
