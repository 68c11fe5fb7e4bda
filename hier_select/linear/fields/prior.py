"""The weights that a field starts from, before any row is filled."""

import numpy as np

from ...runtime.fields.features import GENERAL
from ...runtime.fields.spec import FieldSpec

_QUESTION = {"question near": 1.0, "question wide": 1.0, "question in sentence": 0.5}
_VALUES = _QUESTION | {"bias": -2.5, "first": 0.5, "rank": -0.3, "partial": -2.0, "district": -2}
_NAMES = {"bias": -3.0, "legal form": 4.0, "rank": -2.0, "form inside": -4, "form follows": -3}


def prior_weights(spec: FieldSpec) -> np.ndarray:
    weights = _NAMES if spec.type == "name" else _VALUES
    return np.array([weights.get(name, 0.0) for name in GENERAL])
