"""Recipes: their keys, with one set of defaults, and flags laid over them."""

import transformers  # noqa: F401  (before our modules: see registration.py)
