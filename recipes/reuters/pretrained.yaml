# Reuters-21578 ModApte with a fine-tuned MiniLM. Each topic has its own two sentences.
# hier-select train recipes/reuters/pretrained.yaml
# Results, of a shorter run: docs/results.md
data:
  path: rjjan/reuters21578
  revision: refs/convert/parquet
  data_dir: ModApte
  text_column: [title, text]
  label_column: topics
model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  per_label: true
  sentence_pooling: {name: dmis, k: 2}
training:
  output_dir: out/reuters-pretrained
  learning_rate: 1.0e-4
  head_learning_rate: 5.0e-3
  num_train_epochs: 6
  bf16: true
