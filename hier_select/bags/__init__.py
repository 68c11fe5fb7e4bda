"""Multiple-instance learning on bags of feature vectors, with the document models' poolings."""

import lazy_loader
import transformers  # noqa: F401  (before our modules: see registration.py)

# __init__.pyi lists the public names. Registering the bag model then imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
