"""Recipes and the training of document models."""
