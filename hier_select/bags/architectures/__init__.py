"""Bag architectures. Each is one registered subclass of `BagModel`."""

from . import bsn, ds, instance, kernel, mi_net, rc, transformer  # noqa: F401  (they register)
