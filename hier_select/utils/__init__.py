"""Small utilities that know nothing of documents or models."""
