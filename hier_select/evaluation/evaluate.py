"""Scores a model on labelled documents: alone, against another model, and by group."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from ..data.source import Source
from ..data.training_rows import Overlap
from ..model import Model
from ..output.held_out_pages import write_changes
from ..output.writers import FilePath
from ..runtime.examples import Example, batches
from ..runtime.results import Result
from ..utils.errors import InputError, listing
from .comparison import RowScores, by_group, paired_difference, verdict, without_unanswered
from .library_metrics import MetricNames, check_metrics, with_library_metrics
from .model_labels import agreement_name, as_agreement

if TYPE_CHECKING:
    from .fields import Cells, FieldResults, Found
    from .rationales import RationaleScores

logger = logging.getLogger(__name__)

NO_GROUP = "(empty)"


class Answers:
    """One model's answers to labelled rows, which are added a batch at a time."""

    def __init__(self, model: Model) -> None:
        self.model, self.task = model, model.task
        self.overlap = Overlap(model.config)
        self.has_label: list[bool] = []  # For each row. With fields, a row may have only cells.
        # For each row that has a label:
        self.labels: list[object] = []
        self._ids: list[object] = []
        self._logits: list[np.ndarray] = []
        self._known: list[list[bool]] = []
        self.guesses: list[bool] = []  # Whether it abstains at any `min_score`.
        # For each row, if the model has fields:
        self._cells: list[Cells | None] = []
        self._values: list[Found] = []

    def add(self, batch: Sequence[Example]) -> list[Result]:
        """Answer the rows, and return the results of those that have a label."""
        model, has_labels = self.model, self.model.has_labels
        self.overlap.add(batch)
        self.has_label += [has_labels and row.label is not None for row in batch]
        if model.fields:
            self._cells += [row.cells for row in batch]
            self._values += [reading.fields for reading in model.fields.read(batch)]
        if not (labelled := [row for row in batch if has_labels and row.label is not None]):
            return []
        results = model.run(labelled)
        self.labels += [row.label for row in labelled]
        self._ids += [row.id for row in labelled]
        self._logits += [result.logits for result in results]
        self._known += [row.known(self.task.values) for row in labelled if self.task.several_labels]
        self.guesses += model.are_guesses(results).tolist()
        return results

    @cached_property
    def logits_and_targets(self) -> tuple[np.ndarray, np.ndarray]:
        targets = self.task.encode(self.labels, self._ids)
        known = np.array(self._known) if self._known else None
        return without_unanswered(np.stack(self._logits), targets, known)

    def field_results(self, rows: np.ndarray | None = None) -> "FieldResults | None":
        """The results on all rows, or on those of a mask. None if none of them has a cell."""
        if self.model.fields is None:
            return None
        from .fields import FieldResults  # It imports the libraries that read values.

        cells = [own if rows is None or rows[n] else None for n, own in enumerate(self._cells)]
        results = FieldResults.of(self.model.fields, cells, self._values)
        return results if results.known.any() else None

    @cached_property
    def fields(self) -> "FieldResults | None":
        return self.field_results()

    @cached_property
    def row_scores(self) -> dict[str, RowScores]:
        """The main metric of the labels, and that of the fields, where the rows have them."""
        scores = {}
        if self.labels:
            own = RowScores.of(self.task, *self.logits_and_targets, self.labels)
            scores[self.task.main_metric] = own.spread(np.array(self.has_label))
        if self.fields:
            scores["field_f1"] = RowScores(
                *self.fields.row_scores(), np.asarray(self.fields.known.any(1))
            )
        return scores


def _at_min_score(answers: Answers, min_score: float) -> dict[str, float | None]:
    logits, targets = answers.logits_and_targets
    is_answered = (answers.task.scores(logits) >= min_score) & ~np.array(answers.guesses)
    right = answers.task.is_right(logits, targets)[is_answered]
    accuracy = float(right.mean()) if len(right) else None
    return {"coverage": float(is_answered.mean()), "answered_accuracy": accuracy}


def _label_figures(answers: Answers, metric_names: MetricNames) -> dict[str, Any]:
    task, (logits, targets) = answers.task, answers.logits_and_targets
    own = task.metrics(logits, targets, answers.labels)
    figures = with_library_metrics(own, metric_names, task, logits, targets)
    influences = answers.row_scores[task.main_metric].influences()
    return figures | {f"{task.main_metric}_se": float(np.linalg.norm(influences))}


def _label_tables(answers: Answers) -> dict[str, Any]:
    tables = answers.task.tables(*answers.logits_and_targets)
    for row in tables.get("accuracy_by_coverage", ()):
        row |= _at_min_score(answers, row["min_score"])
    return tables


def _certificates(answers: Answers, by_model: np.ndarray, target: float) -> dict[str, Any]:
    """Certify on the rows that people labelled and that the model did not train on."""
    from .certification import Outcomes, certify  # They need scipy.

    if by_model.all():
        raise InputError("target_accuracy needs people's labels, and every row is model-labelled.")
    is_fair = ~(by_model | answers.overlap.mask())
    if not is_fair.any():
        logger.warning(
            "No threshold is certified, since that takes rows that are new to the model."
        )
    elif not is_fair.all():
        logger.warning(
            "The certificate uses only the %s new rows that people labelled.",
            f"{is_fair.sum():,}",
        )
    figures: dict[str, Any] = {}
    if answers.labels and answers.task.has_classes:
        figures |= dict.fromkeys(("certified_min_score", "certified_coverage"))
        if (rows := is_fair[answers.has_label]).any():
            outcomes = Outcomes.of(answers.task, *answers.logits_and_targets)
            certificate = certify(outcomes.abstaining(np.array(answers.guesses)).take(rows), target)
            level = logging.WARNING if certificate.min_score is None else logging.INFO
            logger.log(level, "%s", certificate.describe(target))
            figures = dict(zip(figures, certificate[:2], strict=True))
    if answers.fields:
        keys = ("certified_field_min_score", "certified_field_coverage")
        fair = answers.field_results(is_fair)
        found = fair.metrics(target_accuracy=target) if fair else {}
        figures |= {key: found.get(key) for key in keys}
    return figures


def _check_comparable(model: Model, other: Model) -> None:
    if bool(model.config.query_column) != bool(other.config.query_column):
        raise InputError("Only one of the two models takes questions, so they cannot be compared.")
    metrics = [
        {*[own.task.main_metric] * own.has_labels, *["field_f1"] * bool(own.fields)}
        for own in (model, other)
    ]
    if not metrics[0] & metrics[1]:
        raise InputError(
            f"The two models have different tasks: one is scored by {listing(sorted(metrics[0]))}, "
            f"and the other by {listing(sorted(metrics[1]))}."
        )
    names = [{spec.name for spec in own.fields.specs} for own in (model, other) if own.fields]
    if len(names) == 2 and (unshared := names[0] ^ names[1]):
        logger.warning(
            "Only one model's field_f1 counts these fields: %s.", listing(sorted(unshared))
        )


def _differences(own: Answers, other: Answers, is_agreement: bool) -> dict[str, float]:
    """Each main metric's difference between the models, and how many rows changed."""
    figures: dict[str, float] = {}
    shared = [metric for metric in own.row_scores if metric in other.row_scores]
    if not shared:
        raise InputError("The rows have nothing that both models can be scored on.")
    for metric in shared:
        figures[f"against_{metric}"] = other.row_scores[metric].value()
        figures |= paired_difference(metric, own.row_scores[metric], other.row_scores[metric])
        lower_is_better = metric != "field_f1" and own.task.lower_is_better
        logger.info(
            "Against the other model, %s is %s.",
            agreement_name(metric) if is_agreement else metric,
            verdict(metric, figures, lower_is_better),
        )
    gains = _gains(own, other, shared[0])
    return figures | {"mended_rows": int((gains > 0).sum()), "broken_rows": int((gains < 0).sum())}


def _gains(own: Answers, other: Answers, metric: str) -> np.ndarray:
    """For each row, how many fewer errors `own` makes than `other`."""
    is_error = metric != "field_f1" and own.task.lower_is_better
    return other.row_scores[metric].errors(is_error) - own.row_scores[metric].errors(is_error)


@dataclass(kw_only=True)
class Evaluation:
    """What to measure. `hier_select.evaluate` describes each option."""

    rationale_column: str | None = None  # It asks for the rationales' scores, even if it is absent.
    independent: bool = False
    target_accuracy: float | None = None
    metrics: MetricNames = None
    against: Model | None = None
    by: str | None = None
    html: FilePath | None = None

    def check(self, model: Model) -> None:
        """Refuse what cannot be measured, before any long work starts."""
        check_metrics(self.metrics)
        if self.target_accuracy is not None:
            from .certification import check_share, check_target  # They need scipy.

            check_share(self.target_accuracy)
            if not model.fields:
                check_target(model.task, self.target_accuracy)
        if self.against:
            _check_comparable(model, self.against)
        elif self.html:
            raise InputError(
                "html shows the rows that changed, so it needs against. For a page of one model's "
                "answers, use predict."
            )
        models = [model, *filter(None, [self.against])]
        needs_labels = self.rationale_column or self.metrics or self.html
        if needs_labels and not all(own.has_labels for own in models):
            raise InputError(
                "rationales, metrics and html need labels, and a model has only fields."
            )


def _rationale_scores(model: Model, source: Source, wanted: Evaluation) -> "RationaleScores | None":
    if not wanted.rationale_column:
        return None
    from .rationales import RationaleScores, independent_classifier  # They need scikit-learn.

    reader = independent_classifier(model.task, source) if wanted.independent else None
    return RationaleScores(model, reader)


def _rows_for_each(
    source: Source, split: str, model: Model, wanted: Evaluation
) -> Iterable[tuple[Example, Example]]:
    """Each row as the model reads it, and as the other model does, whose columns may differ."""
    other = wanted.against or model
    specs = [spec for own in (model, other) if own.fields for spec in own.fields.specs]
    columns = replace(
        source.columns,
        rationale=wanted.rationale_column,
        group=wanted.by,
        fields=list(dict.fromkeys(spec.name for spec in specs)),
    )
    source = replace(source, columns=columns)
    is_default = list(columns.text) == model.config.text_column and not columns.file
    reads_twice = is_default and other.config.text_column != model.config.text_column
    if reads_twice and isinstance(source.data, Iterator):
        source.data = list(source.data)
    rows = source.examples(split, labelled=True, label_column_optional=bool(specs))
    if not reads_twice:
        return ((row, row) for row in rows)
    again = replace(source, columns=replace(columns, text=other.config.text_column, rationale=None))
    others = again.examples(split, labelled=True, quiet=True, label_column_optional=bool(specs))
    return zip(rows, others, strict=True)


def score(model: Model, source: Source, split: str, wanted: Evaluation) -> dict[str, Any]:
    """Return the model's metrics on a split's labelled rows. Tables come after single figures."""
    wanted.check(model)
    board = _rationale_scores(model, source, wanted)
    own, other = Answers(model), Answers(wanted.against) if wanted.against else None
    groups, by_model, for_page = [], [], []
    pairs = tqdm(
        _rows_for_each(source, split, model, wanted), "Evaluating", unit=" rows", disable=None
    )
    for batch in batches(pairs, lambda pair: len(pair[0].document.text)):
        rows = [row for row, _ in batch]
        results = own.add(rows)
        if board and results:
            board.add(results)
        if other:
            other.add([row for _, row in batch])
        groups += [row.group or NO_GROUP for row in rows]
        by_model += [row.model_labelled for row in rows]
        for_page += batch if wanted.html else []
    if not own.row_scores:
        names = [
            *source.columns.labels * model.has_labels,
            *(model.fields.scorers if model.fields else ()),
        ]
        raise InputError(f"{source.name} has nothing to score in the columns {listing(names)}.")
    notices = [own.overlap.warning(), other and other.overlap.warning("The other model")]
    for notice in filter(None, notices):
        logger.warning(notice)

    figures = _label_figures(own, wanted.metrics) if own.labels else {}
    figures["rows"] = len(groups)
    if own.overlap.mask().any():
        figures["rows_in_training"] = own.overlap.count()
    if own.labels and model.min_score is not None:
        figures |= _at_min_score(own, model.min_score)
    if wanted.target_accuracy is not None:
        figures |= _certificates(own, np.array(by_model), wanted.target_accuracy)
    if other:
        figures |= _differences(own, other, any(by_model))
    figures |= board.result() if board and own.labels else {}
    figures |= own.fields.metrics(model.min_score) if own.fields else {}
    figures |= _label_tables(own) if own.labels else {}
    if wanted.by and set(groups) == {NO_GROUP}:
        raise InputError(f"No row has a value in the column {wanted.by!r}.")
    if wanted.by:
        figures["by"] = by_group(groups, own.row_scores, other.row_scores if other else {})
    if wanted.html and other:
        _write_page(
            wanted.html,
            own,
            other,
            for_page,
            figures,
            [text for text in notices if isinstance(text, str)],
        )
    return as_agreement(figures, sum(by_model))


def _write_page(
    path: FilePath,
    own: Answers,
    other: Answers,
    pairs: Sequence[tuple[Example, Example]],
    figures: dict[str, Any],
    warnings: list[str],
) -> None:
    """Write the rows that changed: first those that broke, and the largest changes first."""
    metric = own.task.main_metric
    if metric not in own.row_scores.keys() & other.row_scores.keys():
        raise InputError("html shows the labels that changed, and only fields could be compared.")
    gains = _gains(own, other, metric)
    changed = [row for row in np.lexsort((-np.abs(gains), gains > 0)).tolist() if gains[row]]
    name = Path(other.model.config.name_or_path).name or "the other model"
    is_agreement = any(row.model_labelled for row, _ in pairs)
    summary = (
        f"Against {name}, this model mends {figures['mended_rows']:,} and breaks "
        f"{figures['broken_rows']:,} of {len(pairs):,} rows. Its "
        f"{agreement_name(metric) if is_agreement else metric} is {figures[metric]:.3f}: "
        f"{verdict(metric, figures, own.task.lower_is_better)}. The page has only the rows that "
        "changed, with the broken ones first."
    )
    rows = [(pairs[row][0], pairs[row][1], bool(gains[row] > 0)) for row in changed]
    write_changes(path, own.model, other.model, rows, [summary, *warnings])
