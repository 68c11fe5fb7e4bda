# A GRU selects four sentences, and a fine-tuned MiniLM reads them together, on 4,000 reviews.
# hier-select train recipes/imdb/cascade.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
  max_train_samples: 4000
  max_test_samples: 2000
model:
  vectors: glove.6B.50d
  sentence_pooling: {name: dmis, k: 4}
  reader: sentence-transformers/all-MiniLM-L6-v2
training:
  output_dir: out/imdb-cascade
  learning_rate: 1.0e-4
  num_train_epochs: 1
  eval_strategy: "no"  # One epoch leaves nothing to choose.
