# Reuters-21578 ModApte. N-grams select three sentences a topic, and a frozen MiniLM reads them.
# hier-select train recipes/reuters/pretrained.yaml
# Results: docs/results.md
data:
  path: rjjan/reuters21578
  revision: refs/convert/parquet
  data_dir: ModApte
  text_column: [title, text]
  label_column: topics
model:
  encoder: ngrams
  reader: sentence-transformers/all-MiniLM-L6-v2
  freeze_encoder: true
training:
  output_dir: out/reuters-pretrained
