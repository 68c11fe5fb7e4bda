"""Agreement with people's rationales, as a module of Hugging Face's `evaluate` library.

`evaluate.load` runs a copy of this file outside the package, so its imports are absolute.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from hier_select.data.whitespace_tokens import WhitespaceTokens
from hier_select.evaluation.agreement import ranking_agreement, span_agreement, with_iou_f1
from hier_select.runtime.text.sentences import visible

_INPUTS = """
Args:
    texts: Each document.
    predictions: Each document's selected sentences, as [start, end] character offsets.
    references: Each document's gold spans, in the same form. A document without any is left out.
    scores: Optionally, [start, end, score] for every sentence of each document.
Returns:
    token_f1 and iou_f1, and with `scores` also auprc and average_precision.
"""


class RationaleAgreement(evaluate.Metric):
    """ERASER's measures of agreement between selected spans and gold ones."""

    def _info(self) -> Any:
        spans = datasets.List(datasets.List(datasets.Value("int64")))
        features = {"texts": datasets.Value("string"), "predictions": spans, "references": spans}
        return evaluate.MetricInfo(
            description="ERASER's measures of agreement with people's rationales.",
            citation="DeYoung et al. (2020), ERASER.",
            inputs_description=_INPUTS,
            features=datasets.Features(features),
        )

    def _compute(
        self,
        texts: Sequence[str],
        predictions: Sequence[Any],
        references: Sequence[Any],
        scores: Sequence[Any] | None = None,
    ) -> dict[str, float]:
        rows = []
        for number, (text, gold) in enumerate(zip(texts, references, strict=True)):
            tokens = WhitespaceTokens(visible(text))
            if not (row := span_agreement(tokens, sorted(predictions[number]), gold)):
                continue
            if scores is not None:
                scored = np.array(sorted(scores[number])).reshape(-1, 3)
                row |= ranking_agreement(tokens, scored[:, :2].tolist(), scored[:, 2], gold)
            rows.append(row)
        if not rows:
            raise ValueError("No document has a gold span that covers a word.")
        return with_iou_f1({name: float(np.mean([row[name] for row in rows])) for name in rows[0]})
