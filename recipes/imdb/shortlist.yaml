# N-grams shortlist five sentences, and a frozen e5-small adds to each one's vote.
# hier-select train recipes/imdb/shortlist.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
  max_test_samples: 5000
model:
  sentence_embeddings: intfloat/e5-small-v2
  shortlist: 5
training:
  output_dir: out/imdb-shortlist
