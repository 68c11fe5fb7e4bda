"""Text: sentences, tokenizer, word vectors, corpora, configuration and model."""
