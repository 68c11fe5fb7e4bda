"""Tasks. Each owns its label encoding, its loss, its decision and its metrics."""

from . import classification, multi_label, regression  # noqa: F401  (they register)
from .base import TASKS, Task

__all__ = ["TASKS", "Task"]
