"""A training run's metrics, beside those of baselines on the same held-out rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..data.corpus import Corpus
from ..data.tasks import Task
from ..model import Model
from ..runtime.decisions import as_list
from ..runtime.examples import example_batches
from ..utils.errors import listing
from .baselines import majority_by_question, svm_scores, word_counts
from .comparison import RowScores, paired_difference, verdict, without_unanswered
from .evaluate import Answers
from .library_metrics import MetricNames, with_library_metrics
from .model_labels import agreement_name, as_agreement

logger = logging.getLogger(__name__)

_BASELINE_NAMES = {"majority": "always giving the commonest answer", "svm": "a TF-IDF SVM"}
_FEWEST_MISSED_ROWS = 3  # Missing fewer rows of a label can be chance.


@dataclass
class HeldOut:
    """A model's logits on rows that it did not train on."""

    logits: np.ndarray
    targets: np.ndarray
    folds: np.ndarray | None = None  # each row's fold, if these are the training rows themselves
    evidence_precision: float | None = None
    known: np.ndarray | None = None  # [rows, labels], if some labels were not answered.

    def only(self, known: np.ndarray | None) -> "HeldOut":
        """The results in which only the `known` labels of each row count."""
        logits, targets = without_unanswered(self.logits, self.targets, known)
        return replace(self, logits=logits, targets=targets, known=known)


def known_cells(task: Task, rows: Corpus) -> np.ndarray | None:
    """Whether each label was answered for each row. None if all were."""
    known = np.array([row.known(task.values) for row in rows] if task.several_labels else [True])
    return None if known.all() else known


@dataclass
class Fitted:
    """What `fit` returns: a model, and its results on rows that it did not train on."""

    model: Model
    recipe: dict[str, Any]  # It has every default spelt out.
    held_out: dict[str, HeldOut]
    metrics: dict[str, float] = field(default_factory=dict)  # Figures about the training itself.


class Baselines:
    """Compares held-out results with the baselines, which train on the same rows as the model."""

    def __init__(
        self,
        task: Task,
        train: Corpus,
        others: dict[str, Corpus],
        class_weights: list[float] | None,
        ignore: Sequence[str],
    ) -> None:
        self.task = task
        self.class_weights = class_weights
        self.plain_task = replace(task, thresholds=None, always_one_label=False)
        self.targets = task.encode(train.labels, train.ids)
        self.counts, self.questions = word_counts(chain(train, *others.values()), ignore)
        self.keys = np.concatenate([rows.text_keys for rows in (train, *others.values())])
        ends = np.cumsum([len(train), *map(len, others.values())])
        self.rows = {name: np.arange(ends[i], ends[i + 1]) for i, name in enumerate(others)}
        self._scores_of_others: np.ndarray | None = None

    def _cuts(self, name: str, folds: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of the rows to train on and the rows to score."""
        if folds is None:
            return [(np.arange(len(self.targets)), self.rows[name])]
        scored = np.unique(folds[folds >= 0])
        return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in scored]

    def _svm_scores(self, train: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The SVM's scores on the `held` rows. The validation and test splits share one fit."""
        assert self.counts is not None
        counts, first_other = self.counts, len(self.targets)
        fit = partial(svm_scores, self.task, counts[train], self.targets[train])
        if len(train) < first_other:
            return fit(counts[held])
        if self._scores_of_others is None:
            self._scores_of_others = fit(counts[first_other:])
        return self._scores_of_others[held - first_other]

    def _baseline_scores(self, cuts: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
        scores: dict[str, list[np.ndarray]] = {"majority": [], "svm": []}
        for train, held in cuts:
            targets = self.targets[train]
            asked = self.questions[train], self.questions[held]
            scores["majority"].append(majority_by_question(self.task, targets, *asked))
            if self.counts is None:
                scores["svm"].append(scores["majority"][-1])
            else:
                scores["svm"].append(self._svm_scores(train, held))
        order = np.concatenate([held for _, held in cuts]).argsort()
        return {name: np.concatenate(parts)[order] for name, parts in scores.items()}

    def _warn_if_behind(
        self, name: str, held_out: HeldOut, baselines: dict[str, np.ndarray]
    ) -> None:
        """Warn if a baseline does better. Any class weights of training count here too."""
        targets, weights, measure = held_out.targets, self.class_weights, ""
        if weights:
            measure = ", with the classes weighted as in training"
        score, error = self.task.main_score(held_out.logits, targets, weights)
        for kind, scores in baselines.items():
            theirs = self.plain_task.main_score(scores, targets, weights)[0]
            gap = score - theirs if self.task.lower_is_better else theirs - score
            if gap > 1e-9:
                size = "more than" if gap > error else "less than"
                logger.warning(
                    "On %s the model loses to %s by %.3f, which is %s the sampling error%s.",
                    *(name, _BASELINE_NAMES[kind], gap, size, measure),
                )

    def _warn_of_missed_classes(
        self, name: str, held_out: HeldOut, cuts: list[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        """Warn of classes that are never found, which a high accuracy can hide."""
        task = self.task
        if not task.has_classes:
            return
        true, trained = task.marks(held_out.targets), task.marks(self.targets)
        if held_out.folds is not None and not any(
            (trained[train].any(0) & trained[held].any(0)).any() for train, held in cuts
        ):
            logger.warning(
                "No label has two different training rows, so the %s figures say nothing about "
                "the model, and its scores are not calibrated. Add rows.",
                name,
            )
            return
        found = (true & task.marks(task.decide(held_out.logits))).sum(0)
        missed = np.flatnonzero((found == 0) & (true.sum(0) >= _FEWEST_MISSED_ROWS))
        if len(missed):
            advice = "" if self.class_weights else "Set model.class_weights to balanced, or "
            logger.warning(
                "On %s the model finds no row of these labels: %s. %s",
                *(name, listing((task.names[label] for label in missed), 10)),
                f"{advice}add rows of them.".capitalize(),
            )

    def figures(self, name: str, held_out: HeldOut, model_labelled: int) -> dict[str, float]:
        """Log and return the main metric's standard error, and the baselines' scores."""
        metric, cuts = self.task.main_metric, self._cuts(name, held_out.folds)
        score, error = self.task.main_score(held_out.logits, held_out.targets)
        scores = {
            kind: without_unanswered(own, held_out.targets, held_out.known)[0]
            for kind, own in self._baseline_scores(cuts).items()
        }
        baselines = {
            kind: self.plain_task.main_score(own, held_out.targets)[0]
            for kind, own in scores.items()
        }
        logger.info(
            "%s %s on %d rows: %.3f ± %.3f. TF-IDF SVM: %.3f. Majority: %.3f.",
            *(name.capitalize(), agreement_name(metric) if model_labelled else metric),
            *(len(held_out.targets), score, error),
            *(baselines["svm"], baselines["majority"]),
        )
        self._warn_if_behind(name, held_out, scores)
        self._warn_of_missed_classes(name, held_out, cuts)
        seen = sum(int(np.isin(self.keys[held], self.keys[train]).sum()) for train, held in cuts)
        if seen:
            logger.warning(
                "%d %s texts also occur in training, so every figure is too high. Remove the "
                "duplicates, or keep them together with data.group_column.",
                *(seen, name),
            )
        named = {f"{kind}_{metric}": value for kind, value in baselines.items()}
        return {f"{metric}_se": error, **named, "texts_in_train": seen}


def _standard_error(
    task: Task, name: str, held_out: HeldOut, model_labelled: int
) -> dict[str, float]:
    """Log and return the main metric's standard error, for a run that has no baselines."""
    metric, rows = task.main_metric, len(held_out.targets)
    score, error = task.main_score(held_out.logits, held_out.targets)
    shown = agreement_name(metric) if model_labelled else metric
    logger.info("%s %s on %d rows: %.3f ± %.3f.", name.capitalize(), shown, rows, score, error)
    return {f"{metric}_se": error}


def _against_parent(
    task: Task, name: str, held_out: HeldOut, rows: Corpus, parent: Model
) -> dict[str, float]:
    """Compare a model with the one that it started from, on held-out rows that are new to both."""
    metric, answers = task.main_metric, Answers(parent)
    if not parent.has_labels or parent.task.main_metric != metric:
        return {}
    for batch in example_batches(rows):
        answers.add(batch)
    is_new = ~answers.overlap.mask()
    if not is_new.all():
        logger.warning(
            "The model in model.init_from was trained on about %s of the %s %s rows, so the %s "
            "figures are too high. %s",
            *(f"{answers.overlap.count():,}", f"{len(rows):,}", name, name),
            "The two models are compared on the others."
            if is_new.any()
            else "To compare the two models, add a test split of new rows.",
        )
    given = {str(label) for cell in rows.labels for label in as_list(cell)}
    has_other_labels = task.has_classes and given.isdisjoint(parent.task.names)
    if not is_new.any() or has_other_labels:
        return {}
    own = RowScores.of(task, held_out.logits, held_out.targets, rows.labels).take(is_new)
    theirs = answers.row_scores[metric].take(is_new)
    figures = {f"parent_{metric}": theirs.value(), **paired_difference(metric, own, theirs)}
    is_worse = figures[f"{metric}_difference"] * (1 if task.lower_is_better else -1) > 0
    logger.log(
        logging.WARNING if is_worse else logging.INFO,
        "On %d %s rows, the model in model.init_from has %s %.3f. The new one is %s.",
        *(is_new.sum(), name, agreement_name(metric) if rows.model_labelled else metric),
        *(theirs.value(), verdict(metric, figures, task.lower_is_better)),
    )
    if held_out.folds is not None:
        logger.info("Those are folds of the new rows. To see what it forgot, add a test split.")
    return figures


def report(
    trained: Fitted,
    train: Corpus,
    others: dict[str, Corpus],
    metrics: MetricNames = None,
    parent: Model | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a run's single figures, and its tables. Each key starts with its split's name.

    Args:
        trained: What `fit` returned.
        train, others: The training rows, and the held-out splits by name.
        metrics: Modules of the `evaluate` library.
        parent: The model that the run started from, to compare the new one with.
    """
    task = trained.model.config.labels
    baselines = None
    if len(train) and trained.held_out:  # The baselines need labelled rows, unlike `data.labels`.
        weights, ignore = trained.model.config.class_weights, trained.model.encoder.options.ignore
        baselines = Baselines(task, train, others, weights, ignore)
    figures: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    for name, held_out in trained.held_out.items():
        folds = held_out.folds
        rows = others[name] if folds is None else train.take(np.flatnonzero(folds >= 0))
        held_out = held_out.only(known_cells(task, rows))
        scored, by_model = (held_out.logits, held_out.targets), rows.model_labelled
        found = task.metrics(*scored, rows.labels if folds is None else ())
        found = with_library_metrics(found, metrics, task, *scored)
        if baselines:
            found |= baselines.figures(name, held_out, by_model)
        else:
            found |= _standard_error(task, name, held_out, by_model)
        if parent:
            found |= _against_parent(task, name, held_out, rows, parent)
        if held_out.evidence_precision is not None:
            found["evidence_precision_at_1"] = held_out.evidence_precision
            logger.info("Its top sentence is gold in %.3f of cases.", held_out.evidence_precision)
        figures |= {f"{name}_{key}": value for key, value in as_agreement(found, by_model).items()}
        by_label = as_agreement(task.tables(*scored), by_model)
        by_label.pop("model_labelled_rows", None)
        tables |= {f"{name}_{key}": value for key, value in by_label.items()}
    return figures, tables
