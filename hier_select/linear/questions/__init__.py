"""Fits the n-gram model for questions: a scorer ranks sentences, and a classifier answers."""
