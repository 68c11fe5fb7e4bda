"""From encoded documents to a model's outputs, as arrays. Only `of_model` imports torch."""
