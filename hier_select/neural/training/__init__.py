"""Training a document model from a recipe."""
