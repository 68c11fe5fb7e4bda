"""Documents: reading them, splitting and tokenising them, the model, and its training."""

import transformers  # noqa: F401  (before our modules: see registration.py)
