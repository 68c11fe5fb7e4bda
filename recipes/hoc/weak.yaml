# The Hallmarks of Cancer, learnt from each abstract's labels alone.
# hier-select train recipes/hoc/weak.yaml
# Data: clone github.com/sb895/Hallmarks-of-Cancer, then run
#   python recipes/prepare_data.py hoc Hallmarks-of-Cancer data/hoc
# Results: docs/values.md
data:
  path: data/hoc
  unit: line  # The abstracts come with one sentence a line.
  rationale_column: label_rationales
model:
  encoder: ngrams
  rationale_loss: 0  # The marked sentences only score the model, in `evaluate --rationales`.
training:
  output_dir: out/hoc-weak
