"""Rationales: records, the pipeline, scoring, output formats and the review page."""

import transformers  # noqa: F401  (before our modules: see registration.py)
