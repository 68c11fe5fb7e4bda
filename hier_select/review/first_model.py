"""The model of `--model`, and the refits that build on it.

Its own training rows are not at hand, and the reviewer's rows are mostly its hardest ones. An
n-gram model is corrected by them. For any other, a new model is fitted, which would forget what
this one knew if its surest answers were not added as model-labelled rows.
"""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..model import BAG_MODEL_TYPE, Model
from ..storage.loading import saved_config
from ..training.starting_points import ngrams_of
from .answers import Answer
from .fitting import Fit, Fitter, TrainingSet
from .project import Project
from .rows import Row
from .snapshot import Snapshot, labels_at

MAX_MODEL_LABELLED = 500
FEWEST_COMPARED = 30  # Rows, for a new model to prove better than one that it cannot build on.


class FirstModel:
    def __init__(self, name: str) -> None:
        saved = saved_config(name)
        if saved.get("model_type") == BAG_MODEL_TYPE:
            raise InputError(f"{name} is a model of bags. review takes a document model.")
        self.note = ""
        self.explainer = Model.load(name, "cpu")
        self.config = self.explainer.config
        config = self.config
        is_plain = not (config.query_column or config.reader or config.shortlist)
        can_continue = config.encoder == "ngrams" and is_plain and config.labels.has_classes
        self.ngrams = ngrams_of(self.explainer) if can_continue else None
        self.snapshot: Snapshot | None = None  # The learner sets it.

    def _model_labelled(self, project: Project, rows: TrainingSet) -> list[tuple[Row, Answer]]:
        """A sample of the surer half of each label's rows. Regression has no surer half."""
        snapshot, task = self.snapshot, rows.task
        assert snapshot is not None
        places = project.places_of(rows.unlabelled)
        snapshot.read(project.rows, places)
        answers, scores = snapshot.logits[places].argmax(axis=1), snapshot.scores[places]
        is_sure = np.zeros(len(places), bool)
        for label in np.unique(answers):
            is_sure |= (answers == label) & (scores >= np.median(scores[answers == label]))
        sample = np.random.default_rng(0).permutation(places[is_sure])[:MAX_MODEL_LABELLED]
        answered = list(range(len(snapshot.task.values))) if task.several_labels else None

        return [(project.rows[p], Answer(labels_at(snapshot, p), {}, answered)) for p in sample]

    def _is_better(self, project: Project, rows: TrainingSet, fit: Fit) -> bool:
        """By more than the sampling error, on reviewed rows that the fit's folds held out."""
        snapshot, task = self.snapshot, fit.model.config.labels
        assert snapshot is not None
        if fit.held_out is None or len(fit.held_out.folds) != len(rows.labelled):
            return False
        held = [
            pair for pair, fold in zip(rows.labelled, fit.held_out.folds, strict=True) if fold >= 0
        ]
        is_reviewed = np.array([bool(project.decision_of(row)) for row, _ in held], bool)
        pairs = [pair for pair, own in zip(held, is_reviewed, strict=True) if own]
        if len(pairs) < FEWEST_COMPARED:
            return False
        places = project.places_of(row for row, _ in pairs)
        snapshot.read(project.rows, places)
        targets = task.encode([answer.values(task) for _, answer in pairs], places.tolist())
        new, error = task.main_score(fit.held_out.logits[is_reviewed], targets)
        old, _ = snapshot.task.main_score(snapshot.logits[places], targets)
        return (old - new if task.lower_is_better else new - old) > error

    def refit(self, project: Project, fitter: Fitter, rows: TrainingSet) -> Fit | None:
        """None while this model is still the one to use."""
        has_new_labels = len(rows.task.values) > len(self.config.labels.values)
        reviewed = sum(bool(project.decision_of(row)) for row, _ in rows.labelled)
        self.note = ""
        if not (reviewed or has_new_labels):
            return None
        if fitter.continues(rows.task):
            return fitter.fit(rows)
        if has_new_labels or reviewed >= FEWEST_COMPARED:
            added = self._model_labelled(project, rows)
            numbers = {row.number for row, _ in added}
            others = [row for row in rows.unlabelled if row.number not in numbers]
            rows = replace(rows, labelled=[*rows.labelled, *added], unlabelled=others)
            fit = fitter.fit(rows, with_folds=not has_new_labels)
            if has_new_labels or self._is_better(project, rows, fit):
                return fit
        self.note = (
            "A refit replaces it once that does better on your decisions, which takes "
            f"{FEWEST_COMPARED} or more."
        )
        return None
