"""What document and bag models share as Hugging Face models: config, loading, folder and card."""

import transformers  # noqa: F401  (before our modules: see registration.py)
