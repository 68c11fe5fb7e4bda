# Reuters-21578 ModApte, 90 topics. Each predicted topic has its own two sentences.
# hier-select train recipes/reuters/glove.yaml
# Results: docs/results.md
data:
  path: rjjan/reuters21578
  revision: refs/convert/parquet
  data_dir: ModApte
  text_column: [title, text]
  label_column: topics
model:
  vectors: glove.6B.50d
  hidden_size: 100
  dropout: 0.2
  word_dropout: 0.1
  per_label: true
  sentence_pooling: {name: dmis, k: 2, noise: 1}
training:
  output_dir: out/reuters-glove
  per_device_train_batch_size: 32
  learning_rate: 6.0e-3
  num_train_epochs: 8
