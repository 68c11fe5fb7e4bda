# The paper's model: DMIS at both levels, on its schedule. It is not faithful.
# Set K with --model.word_pooling.k and --model.sentence_pooling.k.
# hier-select train recipes/imdb/dmis_paper.yaml
# Results: docs/results.md
data:
  path: stanfordnlp/imdb
model:
  vectors: glove.6B.50d
  faithful: false
  word_dropout: 0.1
  word_pooling: &dmis
    name: dmis
    k: 2
    noise: 1
    normalize: true
    temperature: 20
    decay: 0.95
    decay_every: epoch
    min_temperature: 0.1
    soft_above: null
  sentence_pooling:
    <<: *dmis
training:
  output_dir: out/imdb-dmis_paper
  num_train_epochs: 3
