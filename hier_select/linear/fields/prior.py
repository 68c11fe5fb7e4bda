"""The weights that a field starts from, before any row is filled.

They are rounded from fits of the general features alone to the fields of CUAD's training and
validation rows. Fields of one type share them, and no word has one.
"""

import numpy as np

from ...runtime.fields.features import GENERAL
from ...runtime.fields.spec import FieldSpec

# fmt: off
_VALUES = {
    "bias": -3.0, "question near": -2.0, "question wide": 3.0, "question in sentence": 2.0,
    "question missing": -2.0, "question behind best": -1.5, "rank": -0.2, "doubtful": -2.0,
    "district": -1.0, "alias": -1.0,
}
# A document's own date comes early, and its question has few telling words.
_DATES = {
    "bias": -1.2, "question near": 1.0, "question wide": 2.3, "question in sentence": 1.2,
    "question missing": -0.4, "first": 0.8, "rank": -0.3, "position": -0.4, "repeats": -0.5,
    "doubtful": -3.5,
}
_NAMES = {
    "bias": -3.0, "question near": 0.5, "first": 1.0, "rank": -0.3, "position": -0.9,
    "repeats": 1.0, "legal form": 4.0, "form inside": -2.0, "form follows": -2.0, "joined": -1.0,
    "two lines": -0.5, "two sentences": -2.0, "cut left": -2.0, "cut right": -1.0,
    "one word": -2.0, "ordinary words": -1.5,
}
# fmt: on


def prior_weights(spec: FieldSpec) -> np.ndarray:
    weights = {"name": _NAMES, "date": _DATES}.get(spec.type, _VALUES)
    return np.array([weights.get(name, 0.0) for name in GENERAL])
