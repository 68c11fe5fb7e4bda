"""What a run says about itself: its metrics, beside baselines on the same held-out rows."""

import logging
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ...tasks import Task
from ..data.corpus import Corpus
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..tokenizer import HierSelectTokenizer
from .baselines import majority_by_question, svm_scores, word_counts

logger = logging.getLogger(__name__)

_BASELINE_NAMES = {"majority": "always giving the commonest answer", "svm": "a TF-IDF SVM"}


@dataclass
class HeldOut:
    """A model's logits on rows that it did not train on."""

    logits: np.ndarray
    targets: np.ndarray
    folds: np.ndarray | None = None  # each row's fold, if these are the training rows themselves
    evidence_precision: float | None = None


@dataclass
class Fitted:
    model: Classifier
    tokenizer: HierSelectTokenizer
    recipe: dict[str, Any]  # resolved
    held_out: dict[str, HeldOut]
    facts: dict[str, Any] = field(default_factory=dict)


def _text_keys(rows: Corpus) -> np.ndarray:
    """Equal for texts that differ only in case or spaces."""
    key = lru_cache(1000)(lambda text: hash("".join(text.lower().split())))  # Questions share one.
    return np.array([key(row.document.text) for row in rows])


class Comparison:
    """Sets held-out results beside the baselines, which train on the same rows as the model."""

    def __init__(self, task: Task, train: Corpus, others: dict[str, Corpus]) -> None:
        self.task = task
        self.plain_task = replace(task, thresholds=None, always_one_label=False)
        self.targets = task.encode(train.labels, train.ids)
        self.counts, self.questions = word_counts(chain(train, *others.values()))
        self.keys = np.concatenate([_text_keys(rows) for rows in (train, *others.values())])
        ends = np.cumsum([len(train), *map(len, others.values())])
        self.rows = {name: np.arange(ends[i], ends[i + 1]) for i, name in enumerate(others)}

    def _cuts(self, name: str, folds: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of the rows to train on and the rows to score."""
        if folds is None:
            return [(np.arange(len(self.targets)), self.rows[name])]
        scored = np.unique(folds[folds >= 0])
        return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in scored]

    def _baseline_scores(self, cuts: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
        scores: dict[str, list[np.ndarray]] = {"majority": [], "svm": []}
        for train, held in cuts:
            targets = self.targets[train]
            asked = self.questions[train], self.questions[held]
            scores["majority"].append(majority_by_question(self.task, targets, *asked))
            if self.counts is None:
                scores["svm"].append(scores["majority"][-1])
            else:
                counts = self.counts
                scores["svm"].append(svm_scores(self.task, counts[train], targets, counts[held]))
        order = np.concatenate([held for _, held in cuts]).argsort()
        return {name: np.concatenate(parts)[order] for name, parts in scores.items()}

    def figures(self, name: str, held_out: HeldOut) -> dict[str, float]:
        """The main metric's standard error, and the baselines' scores. It logs the verdict."""
        metric, cuts = self.task.main_metric, self._cuts(name, held_out.folds)
        score, error = self.task.main_score(held_out.logits, held_out.targets)
        baselines = {
            kind: self.plain_task.main_score(scores, held_out.targets)[0]
            for kind, scores in self._baseline_scores(cuts).items()
        }
        logger.info(
            "%s %s on %d rows: %.3f ± %.3f. TF-IDF SVM: %.3f. Majority: %.3f.",
            *(name.capitalize(), metric, len(held_out.targets), score, error),
            *(baselines["svm"], baselines["majority"]),
        )
        for kind, theirs in baselines.items():
            gap = score - theirs if self.task.lower_is_better else theirs - score
            if gap > 1e-9:
                size = "more than" if gap > error else "less than"
                logger.warning(
                    "On %s the model loses to %s by %.3f, which is %s the sampling error.",
                    *(name, _BASELINE_NAMES[kind], gap, size),
                )
        seen = sum(int(np.isin(self.keys[held], self.keys[train]).sum()) for train, held in cuts)
        if seen:
            logger.warning(
                "%d %s texts also occur in training, which flatters every figure. Remove the "
                "duplicates, or keep them together with data.group_column.",
                *(seen, name),
            )
        named = {f"{kind}_{metric}": value for kind, value in baselines.items()}
        return {f"{metric}_se": error, **named, "texts_in_train": seen}


def report(fitted: Fitted, train: Corpus, others: dict[str, Corpus]) -> tuple[dict[str, Any], ...]:
    """The run's single figures, and its tables. Each key starts with its split's name."""
    task = fitted.model.config.labels
    comparison = Comparison(task, train, others)
    figures: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    for name, held_out in fitted.held_out.items():
        cells = others[name].labels if held_out.folds is None else ()
        found = task.metrics(held_out.logits, held_out.targets, cells)
        found |= comparison.figures(name, held_out)
        if held_out.evidence_precision is not None:
            found["evidence_precision_at_1"] = held_out.evidence_precision
            logger.info("Its top sentence is gold in %.3f of cases.", held_out.evidence_precision)
        figures |= {f"{name}_{key}": value for key, value in found.items()}
        by_label = task.tables(held_out.logits, held_out.targets)
        tables |= {f"{name}_{key}": value for key, value in by_label.items()}
    return figures, tables
