"""Estimates how often the model is right, from the project's random sample and nothing else."""

from dataclasses import dataclass, field

import numpy as np

from ..data.training_rows import Overlap
from ..evaluation.certification import Outcomes, certify, mean_interval, share_interval
from .project import Project
from .snapshot import Snapshot
from .values import FieldModel

_FEWEST_FOR_MEAN = 10  # The interval of a mean assumes that it is about normal.


@dataclass
class Estimate:
    """A metric and its 95% interval."""

    name: str
    value: float
    low: float
    high: float


@dataclass
class Audit:
    """The audit's progress and results, as the page shows them."""

    drawn: int
    counted: int  # The rows that the estimates are from.
    room: int  # How many more can be drawn.
    can_take_back: bool
    is_earlier: bool  # The sample is only of the rows that were left when it was drawn.
    estimates: list[Estimate] = field(default_factory=list)
    certificate: str = ""
    min_score: float | None = None  # The threshold that it certifies, if any.
    notes: list[str] = field(default_factory=list)

    def metrics(self) -> dict[str, float]:
        """Return the figures for a saved model's card."""
        prefix = "remaining_" if self.is_earlier else "audit_"
        metrics: dict[str, float] = {f"{prefix}rows": self.counted} if self.estimates else {}
        for own in self.estimates:
            key = prefix + own.name.replace(" ", "_")
            metrics |= {key: own.value, f"{key}_low": own.low, f"{key}_high": own.high}
        return metrics


def _score(
    audit: Audit, project: Project, snapshot: Snapshot, places: np.ndarray, target: float
) -> None:
    task = project.task
    snapshot.read(project.rows, places)
    answers = [project.peoples_answer(project.rows[place]) for place in places]
    truths = [answer.label or [] for answer in answers if answer]
    if not task.has_classes:
        errors = np.abs(snapshot.logits[places] - truths)[:, 0]
        if len(errors) >= _FEWEST_FOR_MEAN:
            audit.estimates = [Estimate("mean error", float(errors.mean()), *mean_interval(errors))]
        return
    predictions = [set(snapshot.labels_at(place) or []) for place in places]
    right = np.array([len(own & set(true)) for own, true in zip(predictions, truths, strict=True)])
    given, true = np.array(list(map(len, predictions))), np.array(list(map(len, truths)))
    most = len(task.values) if task.several_labels else 1
    totals = {"precision": given, "recall": true} if task.several_labels else {"accuracy": given}
    audit.estimates = [
        Estimate(name, float(right.sum() / total.sum()), *share_interval(right, total, most))
        for name, total in totals.items()
        if total.any()
    ]
    if not audit.is_earlier:
        outcomes = Outcomes(snapshot.scores[places], given, given - right, most)
        certificate = certify(outcomes, target, every_look=True)
        audit.certificate, audit.min_score = certificate.describe(target), certificate.min_score


def _score_values(project: Project, fields: FieldModel, places: np.ndarray) -> Estimate:
    """Return the share of the fields' cells that are wholly right."""
    rows, count = [project.rows[place] for place in places], len(fields.reader.scorers)
    cells = [project.cells_of(row, by_people=True) for row in rows]
    right = np.array(
        [
            sum(fields.is_right(row, name, own[name]) for name in fields.reader.scorers)
            for row, own in zip(rows, cells, strict=True)
        ]
    )
    total = np.full(len(rows), count)
    return Estimate("right values", right.sum() / total.sum(), *share_interval(right, total, count))


def _notes(project: Project, revisions: np.ndarray, counted: int) -> list[str]:
    sample, notes = project.sample, []
    if sample.is_earlier:
        notes.append(
            "This sample was drawn from the rows that were left, after the hardest had been "
            "reviewed. It is an estimate for those remaining rows, and is too high for new ones. "
            "A new draw replaces it."
        )
    elif not sample.most and not sample.draws:
        notes.append("There are too few documents for an audit. Review them all instead.")
    if waiting := int(project.is_answered[sample.places].sum()) - counted:
        notes.append(f"Answers that count once those before them are given: {waiting}.")
    if older := int(((revisions > 0) & (revisions <= sample.drawn_at()))[:counted].sum()):
        notes.append(f"Answers that you gave before the draw, and so not blind: {older}.")
    return notes


def run_audit(
    project: Project, snapshot: Snapshot | None, target: float, fields: FieldModel | None = None
) -> Audit:
    """Score the model on the sample, up to its first open row. Skipped rows are mostly hard ones.

    `snapshot` must have been read far enough to answer those rows at once.
    """
    sample = project.sample
    revisions = project.revisions(sample.places)
    counted = int(np.append(project.is_answered[sample.places], False).argmin())
    can_take_back = sample.needed_until(revisions) < len(sample.places)
    audit = Audit(len(sample.places), counted, sample.room, can_take_back, sample.is_earlier)
    audit.notes = _notes(project, revisions, counted)
    places = sample.places[:counted]
    if snapshot and project.settings.model:  # Its earlier training rows may be in the project.
        overlap = Overlap(snapshot.model.config)
        overlap.add(project.rows[place].example for place in sample.places)
        if warning := overlap.warning():
            audit.notes.append(warning)
            return audit
    if fields and fields.reader.specs != project.settings.fields:
        fields = None  # It is out of date.
    fits = [own.is_withheld for own in (snapshot and snapshot.origin, fields) if own]
    if not all(is_withheld[places].all() for is_withheld in fits):
        audit.notes.append("The estimate waits for a model that was fitted without these rows.")
    elif counted:
        if snapshot:
            _score(audit, project, snapshot, places, target)
        if fields:
            audit.estimates.append(_score_values(project, fields, places))
    return audit
