# CUAD's clause types, learnt from each contract's labels alone.
# hier-select train recipes/cuad/weak.yaml
# Data: download CUAD_v1.json from The Atticus Project (atticusprojectai.org/cuad), then run
#   python recipes/prepare_data.py cuad CUAD_v1.json data/cuad
# Results: docs/values.md
data:
  path: data/cuad
  rationale_column: label_rationales
model:
  encoder: ngrams
  rationale_loss: 0  # The marked clauses only score the model, in `evaluate --rationales`.
training:
  output_dir: out/cuad-weak
