# Yelp star ratings. N-grams select five sentences, and a frozen e5-small reads them together.
# hier-select train recipes/yelp/pretrained.yaml
# Results: docs/results.md
data:
  path: Yelp/yelp_review_full
  task: rating
  backslash_escapes: true  # This set writes a line break as \n, and a quote as \".
  max_train_samples: 10000
  max_test_samples: 2000
model:
  encoder: ngrams
  reader: intfloat/e5-small-v2
  freeze_encoder: true
  sentence_pooling: {k: 5}
training:
  output_dir: out/yelp-pretrained
