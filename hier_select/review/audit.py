"""Estimates how often the model is right, from the project's random sample and nothing else."""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
from scipy.special import stdtrit

from ..evaluation.certification import CONFIDENCE, Outcomes, accuracy_interval, certify
from .learner import Learner
from .project import Project
from .rows import Row
from .snapshot import Snapshot, labels_at

_FEWEST_FOR_MEAN = 10  # The interval of a mean assumes that it is about normal.


@dataclass
class Estimate:
    name: str
    value: float
    low: float
    high: float


@dataclass
class Audit:
    drawn: int
    counted: int  # The rows that the estimates are from.
    estimates: list[Estimate] = field(default_factory=list)
    certificate: str = ""
    notes: list[str] = field(default_factory=list)

    def metrics(self) -> dict[str, float]:
        """For a saved model's card."""
        metrics: dict[str, float] = {"audit_rows": self.counted} if self.estimates else {}
        for own in self.estimates:
            key = "audit_" + own.name.replace(" ", "_")
            metrics |= {key: own.value, f"{key}_low": own.low, f"{key}_high": own.high}
        return metrics


def _share(name: str, right: np.ndarray, total: np.ndarray) -> list[Estimate]:
    """Both are counts for each row. Labels of one row may fail together, as in certification."""
    if not total.any():
        return []
    share, trials = right.sum() / total.sum(), total.sum() ** 2 / np.square(total).sum()
    return [Estimate(name, float(share), *accuracy_interval(share * trials, trials))]


def _mean_error(errors: np.ndarray) -> list[Estimate]:
    if len(errors) < _FEWEST_FOR_MEAN:
        return []
    deviations = stdtrit(len(errors) - 1, (1 + CONFIDENCE) / 2)
    mean, reach = float(errors.mean()), float(deviations * errors.std(ddof=1) / len(errors) ** 0.5)
    return [Estimate("mean error", mean, max(mean - reach, 0), mean + reach)]


def _score(
    audit: Audit, project: Project, snapshot: Snapshot, rows: list[Row], target: float
) -> None:
    places = project.places_of(rows)
    snapshot.read(project.rows, places)
    truths = [answer.label or [] for answer in map(project.answer_of, rows) if answer]
    predictions = [labels_at(snapshot, place) or [] for place in places]
    if not project.task.has_classes:
        audit.estimates = _mean_error(np.abs(np.subtract(predictions, truths))[:, 0])
        return
    pairs = zip(predictions, truths, strict=True)
    right = np.array([len(set(predicted) & set(true)) for predicted, true in pairs])
    given, true = (np.array(list(map(len, column))) for column in (predictions, truths))
    if project.task.several_labels:
        audit.estimates = _share("precision", right, given) + _share("recall", right, true)
    else:
        audit.estimates = _share("accuracy", right, given)
    outcomes = Outcomes(snapshot.scores[places], given, given - right)
    audit.certificate = certify(outcomes, target).describe(target)


def run_audit(learner: Learner, snapshot: Snapshot | None, target: float) -> Audit:
    """Rows count only up to the first that was skipped, since skipped rows are mostly hard ones."""
    project = learner.project
    with project.lock:
        answered = [row for row in project.audit if project.is_answered[project.places[row.number]]]
        numbers = {row.number for row in answered}
        rows = list(takewhile(lambda row: row.number in numbers, project.audit))
        audit = Audit(len(project.audit), len(rows))
        if waiting := len(answered) - len(rows):
            audit.notes.append(f"Answers that count once the skipped ones are given: {waiting}.")
        if project.last_drawable and max(project.places) > project.last_drawable:
            audit.notes.append("The data has grown since the first draw, which lacks its new rows.")
        if not rows or snapshot is None:
            return audit
        is_read = learner.is_read[project.places_of(rows)].all()
        withheld = snapshot.withheld
        if is_read and (withheld is None or all(row.content in withheld for row in rows)):
            _score(audit, project, snapshot, rows, target)
        else:
            audit.notes.append("The estimate waits for a model that was fitted without these rows.")
    return audit
