"""Converts a model's fields to and from the plain data that its config holds.

They are kept in the config, so that whatever copies a model as transformers does copies them too.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .reader import FieldReader


def to_config(reader: "FieldReader") -> dict[str, Any]:
    arrays = {
        name: [array.dtype.str, b64encode(array.tobytes()).decode()]
        for name, array in reader.arrays().items()
    }
    return reader.to_dict() | {"arrays": arrays}


def from_config(saved: Mapping[str, Any]) -> "FieldReader":
    from .reader import FieldReader  # A model without fields starts sooner without it.

    pairs = saved["arrays"].items()
    arrays = {name: np.frombuffer(b64decode(data), dtype) for name, (dtype, data) in pairs}
    return FieldReader.from_saved(saved, arrays)
