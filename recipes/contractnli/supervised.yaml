# ContractNLI: a fixed list of 17 questions, each answered from three sentences of a contract.
# hier-select train recipes/contractnli/supervised.yaml
# Data: download and unpack contract-nli.zip from stanfordnlp.github.io/contract-nli, then run
#   python recipes/prepare_data.py contractnli contract-nli data/contractnli
# Results: docs/values.md
data:
  path: data/contractnli
  query_column: query
  rationale_column: rationales
model:
  encoder: ngrams
training:
  output_dir: out/contractnli
