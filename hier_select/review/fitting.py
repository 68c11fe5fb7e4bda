"""Builds a recipe and rows from a project, and calls `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..data.corpus import Corpus
from ..data.named_labels import descriptions_of, usable_descriptions
from ..data.splits import Splits
from ..data.tasks.classification import Classification
from ..evaluation.report import Fitted
from ..linear.preparation import Start
from ..model import BAG_MODEL_TYPE, Model
from ..recipe import Recipe
from ..runtime.examples import Example
from ..runtime.fields.reader import FieldReader
from ..runtime.text.encoder import TextEncoder
from ..storage.loading import saved_config
from ..training.label_names import with_sentence_encoder
from ..training.specs import choose_spec, fit
from ..training.starting_points import FitOptions, own_sentence_encoder
from ..utils.errors import InputError
from .answers import Answer
from .caches import with_caches
from .project import Project
from .rows import ProjectRow
from .settings import Settings
from .snapshot import Snapshot
from .values import FieldModel

MAX_MODEL_LABELLED = 500
MAX_UNFILLED = 100  # A question-answering model labels these for a field that has few cells.
FEWEST_COMPARED = 30  # Rows, for a new model to prove better than one that it cannot build on.


class NotYet(Exception):
    """Raised while there is too little to learn from. Its message says what to add."""


def _corpus(rows: Sequence[ProjectRow], examples: Sequence[Example]) -> Corpus:
    return Corpus(
        examples,
        list(range(len(rows))),
        [example.id for example in examples],
        [example.label for example in examples],
        [example.group for example in examples],
        [row.text_number for row in rows],  # A text's questions then share a fold.
    )


@dataclass(frozen=True)
class TrainingSet:
    """The rows of one fit, with and without an answer."""

    project: Project
    labelled: Sequence[tuple[ProjectRow, Answer]]
    unlabelled: Sequence[ProjectRow] = ()

    @classmethod
    def of(cls, project: Project, places: np.ndarray) -> "TrainingSet":
        answers = [(project.rows[p], project.answer_of(project.rows[p])) for p in places]
        labelled = [(row, own) for row, own in answers if own]
        return cls(project, labelled, [row for row, own in answers if not own])

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how many rows have each label, and how many are known not to."""
        labels = range(len(self.project.task.values))
        known = np.array([[own.decides(n) for n in labels] for _, own in self.labelled], bool)
        given = np.array([n for _, own in self.labelled for n in own.label or []], int)
        having = np.bincount(given, minlength=len(labels))
        return having, known.sum(axis=0) - having

    def splits(self) -> Splits:
        task, count = self.project.task, len(self.labelled)
        rows = [*(row for row, _ in self.labelled), *self.unlabelled]
        examples = [answer.applied_to(row.example, task) for row, answer in self.labelled]
        examples += [row.example for row in self.unlabelled]
        whole = _corpus(rows, examples)
        labelled, unlabelled = whole.take(range(count)), whole.take(range(count, len(rows)))
        return Splits(labelled, {}, type(task), unlabelled=unlabelled)


def load_given_model(name: str, device: str | None) -> Model:
    """Load the model of `--model`."""
    if saved_config(name).get("model_type") == BAG_MODEL_TYPE:
        raise InputError(f"{name} is a model of bags. review takes a document model.")
    return Model.load(name, device)


def _can_build_on(model: Model) -> bool:
    config = model.config
    has_cascade = config.reader or (config.shortlist and not config.per_label)
    is_plain = not (config.query_column or has_cascade)
    return config.encoder == "ngrams" and config.labels.has_classes and is_plain


class Fitter:
    """Fits a project's models, and keeps the sentence encoder and its vectors between fits.

    The rows of a `given` model are not at hand, and the reviewer's are mostly its hardest ones. So
    an n-gram model is only corrected by them. For any other, a new model is fitted, which would
    forget what the given one knew if that one's surest answers were not added as rows.
    """

    def __init__(
        self, settings: Settings, folder: Path, given: Model | None, device: str | None, int8: bool
    ) -> None:
        self.folder, self.device, self.int8 = folder, device, int8
        self.given_fields = given.fields if given else None
        self.given = given = given if given and given.has_labels else None
        self._field_cache: dict[object, object] = {}
        self._last_fields: tuple[object, FieldModel] | None = None
        self._settings = settings
        self.encoder_problem = self.note = ""
        self._ngrams = given.in_numpy() if given and _can_build_on(given) else None

    def _recipe(self, settings: Settings, **data_keys: object) -> Recipe:
        return settings.recipe(self.device, **data_keys)

    def follow(self, settings: Settings) -> bool:
        """Take the project's settings. Return whether the model now reads texts differently."""
        has_changed, self._settings = settings.ignore != self._settings.ignore, settings
        for name in ("_encoder", "first_model") * has_changed:
            vars(self).pop(name, None)
        return has_changed

    @cached_property
    def _encoder(self) -> Start | None:
        """The sentence encoder. It takes seconds to load, so that waits until a fit needs it."""
        recipe, saved = self._recipe(self._settings), self._ngrams
        if saved and saved.embedder:
            return with_caches(own_sentence_encoder(recipe, saved), self.folder, self.int8)
        try:
            return with_caches(with_sentence_encoder(recipe, saved), self.folder, self.int8)
        except InputError as error:
            self.encoder_problem = f"The model learns from words alone. {error}"
            return None

    def encoder_for(self, project: Project) -> Start | None:
        """Return the sentence encoder, or None if the project's fit is of words alone."""
        settings = project.settings
        is_usable = project.task.has_classes and not settings.has_questions
        return self._encoder if is_usable and settings.allows_encoder else None

    @cached_property
    def first_model(self) -> Model | None:
        """The given model. One of n-grams shares the cached vectors, and ignores what we do."""
        saved = self._ngrams
        if saved is None:
            return self.given
        if saved.embedder and (start := self._encoder):
            return Model(replace(saved, encoder=start.encoder, embedder=start.embedder))
        options = replace(saved.encoder.options, ignore=tuple(self._settings.ignore))
        return Model(replace(saved, encoder=TextEncoder(saved.encoder.backend, options)))

    def _fit(
        self, rows: TrainingSet, by_names: bool, start: Model | None = None, validate: bool = False
    ) -> Fitted:
        project = rows.project
        named = {str(own.value): own.description or None for own in project.labels.in_use}
        recipe = self._recipe(project.settings, labels=named if by_names else None, fields=None)
        has_vectors = self._ngrams and self._ngrams.embedder
        encoder = self._encoder if has_vectors else by_names and self.encoder_for(project)
        options = FitOptions(project.task, (by_names and encoder) or None, validate)
        fitted = fit(choose_spec(recipe), rows.splits(), start, options)
        # The reviewed rows are mostly hard ones, so they cannot calibrate the scores of the others.
        fitted.model.config.calibrated = False
        return fitted

    def _afresh(self, rows: TrainingSet, validate: bool = False) -> Fitted:
        """Fit a new model: from the labels' names if there is an encoder, and else from words."""
        task = rows.project.task
        if self.encoder_for(rows.project):
            named = {str(own.value): own.description or None for own in rows.project.labels.in_use}
            texts = usable_descriptions(descriptions_of(named), task.names)
            usable = sum(bool(own or n) for own, n in zip(texts, rows.counts()[0], strict=True))
            if usable < (1 if task.several_labels else 2):
                raise NotYet("These names say too little. Describe them, or label a row for each.")
            return self._fit(rows, by_names=True, validate=validate)
        if task.several_labels and not np.minimum(*rows.counts()).any():
            raise NotYet("The model starts once a label has a yes and a no.")
        texts_and_labels = [(row.text_number, str(own.label)) for row, own in rows.labelled]
        if min((len(set(column)) for column in zip(*texts_and_labels, strict=True)), default=0) < 2:
            raise NotYet("The model starts once two documents have different answers.")
        return self._fit(replace(rows, unlabelled=()), by_names=False)

    def _continued(self, rows: TrainingSet, has_new_labels: bool) -> Fitted:
        """Add any new labels to the given model, and then correct all labels by the answers."""
        model = self.first_model
        if has_new_labels:
            fitted = self._fit(rows, True, model)
            if not rows.labelled:
                return fitted
            model = fitted.model
        return self._fit(replace(rows, unlabelled=()), True, model)

    def fit_fields(self, project: Project, unfilled: np.ndarray) -> FieldModel | None:
        """Fit the project's fields if their cells have changed. Given ones stay as they are.

        `unfilled` are places in random order. A field with few cells also learns from the first.
        """
        if not project.settings.fields:
            return None
        given = self.given_fields
        scorers = dict(given.scorers) if given else {}
        own = {s.name: s.to_dict() for s in project.settings.fields if s.name not in scorers}
        is_used = np.array([bool(row.example.cells) for row in project.rows])
        is_used[[p for p in project.reviewed() if project.chosen_cells(project.rows[p])]] = True
        is_used[unfilled[:MAX_UNFILLED]] = True
        rows = [project.rows[p] for p in np.flatnonzero(is_used & ~project.sample.is_withheld)]
        cells = list(map(project.cells_of, rows))
        key = project.settings, [row.number for row in rows], cells
        if self._last_fields and self._last_fields[0] == key:
            return replace(self._last_fields[1], is_withheld=project.sample.is_withheld)
        recipe, fitted = self._recipe(project.settings, labels=None, fields=own or None), None
        options = given.options if given else recipe.data.text_options()
        if own:
            examples = [
                row.example._replace(cells=c or None) for row, c in zip(rows, cells, strict=True)
            ]
            corpus, kind = _corpus(rows, examples), Classification
            splits = Splits(corpus.take([]), {}, kind, field_rows=corpus, has_labels=False)
            fitted = fit(
                choose_spec(recipe), splits, None, FitOptions(field_cache=self._field_cache)
            )
            assert fitted.model.fields is not None
            scorers, options = scorers | fitted.model.fields.scorers, fitted.model.fields.options
        reader = FieldReader([scorers[spec.name] for spec in project.settings.fields], options)
        model = FieldModel(reader, project.sample.is_withheld, fitted, sum(map(len, cells)))
        self._last_fields = key, model
        return model

    def fit(self, rows: TrainingSet, given: Snapshot | None) -> Fitted | None:
        """Return the project's new model, or None while the `given` one is still the one to use."""
        project, self.note = rows.project, ""
        if given is None:
            return self._afresh(rows)
        has_other_labels = project.labels.numbers != given.numbers
        reviewed = sum(bool(project.decision_of(row)) for row, _ in rows.labelled)
        if not (reviewed or has_other_labels):
            return None
        can_add = not has_other_labels or self.encoder_for(project)
        if self._ngrams and given.suits(project) and can_add:
            return self._continued(rows, has_other_labels)
        if has_other_labels or reviewed >= FEWEST_COMPARED:
            rows = _with_surest_answers(rows, given)
            fitted = self._afresh(rows, validate=not has_other_labels)
            if has_other_labels or _is_better(fitted, given, rows):
                return fitted
        self.note = (
            "A refit replaces it once that does better on your decisions, which takes "
            f"{FEWEST_COMPARED} or more."
        )
        return None


def _with_surest_answers(rows: TrainingSet, given: Snapshot) -> TrainingSet:
    """Label a sample of the surer half of each label's unlabelled rows with a model's answers."""
    project = rows.project
    places = project.places_of(rows.unlabelled)
    given.read(project.rows, places)
    answers, scores = given.logits[places].argmax(axis=1), given.scores[places]
    is_sure = np.zeros(len(places), bool)
    for label in np.unique(answers):
        is_sure |= (answers == label) & (scores >= np.median(scores[answers == label]))
    answered = given.numbers if project.task.several_labels else None
    added = {}
    for place in np.random.default_rng(0).permutation(places[is_sure])[:MAX_MODEL_LABELLED]:
        if answer := project.labels.current(Answer(given.labels_at(place), {}, answered)):
            added[project.rows[place].number] = (project.rows[place], answer)
    others = [row for row in rows.unlabelled if row.number not in added]
    return TrainingSet(project, [*rows.labelled, *added.values()], others)


def _is_better(fitted: Fitted, given: Snapshot, rows: TrainingSet) -> bool:
    """Return whether the refit beats the given model by more than the sampling error.

    They are compared on the reviewed rows that the refit's folds held out.
    """
    project, held_out = rows.project, fitted.held_out.get("validation")
    if held_out is None or held_out.folds is None or len(held_out.folds) != len(rows.labelled):
        return False
    held = [pair for pair, fold in zip(rows.labelled, held_out.folds, strict=True) if fold >= 0]
    counts = np.array(
        [own.covers(project.task) and bool(project.decision_of(r)) for r, own in held]
    )
    if counts.sum() < FEWEST_COMPARED:
        return False
    places = project.places_of(row for row, _ in held)[counts]
    given.read(project.rows, places)
    task, targets = fitted.model.task, held_out.targets[counts]
    new, error = task.main_score(held_out.logits[counts], targets)
    old, _ = given.task.main_score(given.logits[places], targets)
    return (old - new if task.lower_is_better else new - old) > error
