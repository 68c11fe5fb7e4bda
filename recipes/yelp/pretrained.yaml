# Yelp star ratings from three sentences, each read by a fine-tuned MiniLM.
# hier-select train recipes/yelp/pretrained.yaml
data:
  path: Yelp/yelp_review_full
  task: rating
  backslash_escapes: true  # This set writes a line break as \n, and a quote as \".
model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  sentence_pooling: {name: dmis, k: 3}
training:
  output_dir: out/yelp-pretrained
  learning_rate: 1.0e-4
  num_train_epochs: 1
  bf16: true
