"""`export`: a model as an installable project that needs no torch."""

import transformers  # noqa: F401  (before our modules: see registration.py)
