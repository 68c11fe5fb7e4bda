# Yelp star ratings. N-grams select five sentences, and a fine-tuned e5-base reads them. Untested.
# accelerate launch --config_file recipes/accelerate/several_gpus.yaml recipes/train.py recipes/gpu/yelp.yaml
data:
  path: Yelp/yelp_review_full
  task: rating
  backslash_escapes: true  # This set writes a line break as \n, and a quote as \".
  max_train_samples: 100000
model:
  encoder: ngrams
  reader: intfloat/e5-base-v2
  sentence_pooling: {k: 5}
training:
  output_dir: out/gpu-yelp
  learning_rate: 3.0e-5
  num_train_epochs: 2
  bf16: true
