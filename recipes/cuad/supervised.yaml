# CUAD's clause types, learnt from the clauses that lawyers marked for each.
# hier-select train recipes/cuad/supervised.yaml
# Data: download CUAD_v1.json from The Atticus Project (atticusprojectai.org/cuad), then run
#   python recipes/prepare_data.py cuad CUAD_v1.json data/cuad
# Results: docs/values.md
data:
  path: data/cuad
  rationale_column: label_rationales
model:
  encoder: ngrams
  sentence_pooling: {k: 2}
training:
  output_dir: out/cuad-supervised
