"""Rows of text, from wherever users keep them."""
