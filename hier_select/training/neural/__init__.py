"""Trains a document model by gradient descent, with `transformers.Trainer`."""
