"""Names the figures that were measured against a model's labels: agreement, not accuracy."""

import re
from collections.abc import Mapping
from typing import Any

_F1 = re.compile(r"(?:micro|macro|field)_f1(?!_agreement)")


def agreement_name(metric: str) -> str:
    """Turn `svm_accuracy` into `svm_agreement`, and `micro_f1_se` into `micro_f1_agreement_se`."""
    return _F1.sub(r"\g<0>_agreement", metric.replace("accuracy", "agreement"))


def _renamed(figures: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {}
    for name, value in figures.items():
        # The keys of the other tables are the user's labels, which must not change.
        if name.endswith("by_coverage"):
            value = [_renamed(row) for row in value]
        elif name == "by":
            value = {group: _renamed(own) for group, own in value.items()}
        renamed[agreement_name(name)] = value
    return renamed


def as_agreement(figures: Mapping[str, Any], model_labelled: int) -> dict[str, Any]:
    """Rename the figures if any of the scored rows were `model_labelled`, and add that count."""
    if not model_labelled:
        return dict(figures)
    return _renamed(figures) | {"model_labelled_rows": model_labelled}
