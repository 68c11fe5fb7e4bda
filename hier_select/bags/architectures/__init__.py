"""Bag architectures. Each is one registered subclass of `BagModel`."""

from . import bsn, ds, instance, mi_net, rc  # noqa: F401  (they register)
