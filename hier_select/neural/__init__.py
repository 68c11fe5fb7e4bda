"""The document model in torch: encoders, readers, training, and the Hugging Face classes."""

import transformers  # noqa: F401  (It must load before our modules. See registration.py.)
