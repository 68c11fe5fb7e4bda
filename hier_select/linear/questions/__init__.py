"""Fits the n-gram model for questions: a scorer ranks sentences, and a classifier answers."""

from .training import shortlisted, train

__all__ = ["shortlisted", "train"]
