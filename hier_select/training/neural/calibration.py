"""Calibrates a neural model by temperature scaling (Guo et al. 2017), on its validation rows.

Every vote is multiplied by the same gain. The logits therefore remain the mean of the votes, and
the same sentences are selected.
"""

from collections.abc import Iterable

import numpy as np

from ...data.token_rows import TokenRow, token_batches
from ...linear.calibration import best_gain
from ...neural.engine import engine_of
from ...neural.modeling import HierSelectForSequenceClassification as Classifier
from ...nn.selection import Adaptive
from ...runtime.engine import flat


def calibrate(model: Classifier, rows: Iterable[TokenRow]) -> None:
    config, task, engine = model.config, model.config.labels, engine_of(model.eval())
    if not task.has_classes:
        return
    outputs, targets = [], []
    for batch in token_batches(rows):
        outputs.append((engine.run(batch), flat(batch)[2]))
        targets += [row.target for row in batch]

    def logits_at(gain: float) -> np.ndarray:
        if config.head != "mixture":
            return gain * np.concatenate([own.logits for own, _ in outputs])
        mixtures = [
            engine.pool(gain * own.votes, own.sentence_scores, own.sentence_weights, lengths)
            for own, lengths in outputs
        ]
        return np.concatenate([mixture.logits for mixture in mixtures])

    class_weights = np.array(config.class_weights or [1.0] * config.num_labels)
    gain = best_gain(task, logits_at, task.marks(np.stack(targets)), class_weights)
    config.logit_gain *= gain
    if model.encoder.is_linear:
        model.encoder.rescale(gain)
    if isinstance(model.pooling, Adaptive) and model.pools_votes:
        model.pooling.threshold.mul_(gain)  # It is a norm of summed votes.
