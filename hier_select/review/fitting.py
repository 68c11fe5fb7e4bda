"""Fits a model to a project's rows, by whichever of `train`'s n-gram fits suits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ..data.corpus import Corpus
from ..data.named_labels import descriptions_of, usable_descriptions
from ..data.row_file import RowFile
from ..data.tasks import Task
from ..errors import InputError
from ..linear import training as from_rows
from ..linear.few_shot import training as from_names
from ..linear.few_shot.correction import correct
from ..linear.model import NgramModel
from ..linear.preparation import Start, word_encoder
from ..linear.questions import training as from_questions
from ..linear.search import CrossValidation
from ..recipe import Recipe
from ..runtime.examples import Example
from ..training.label_names import with_sentence_encoder
from ..training.starting_points import own_sentence_encoder
from .answers import Answer
from .caches import with_caches
from .labels import ProjectLabel
from .rows import Row
from .settings import Settings


class NotYet(Exception):
    """There is too little to learn from. The message tells the reviewer what to add."""


@dataclass
class TrainingSet:
    task: Task
    labels: Sequence[ProjectLabel]
    labelled: Sequence[tuple[Row, Answer]]
    unlabelled: Sequence[Row]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many labelled rows each label has."""
        numbers = [number for _, answer in self.labelled for number in answer.label or []]
        return np.bincount(np.array(numbers, int), minlength=len(self.labels))

    def known(self) -> np.ndarray | None:
        """[labelled rows, labels]: whether it was answered. None if all were."""
        if all(answer.covers(self.task) for _, answer in self.labelled):
            return None
        everything = np.arange(len(self.labels))
        return np.array([np.isin(everything, own.answered or []) for _, own in self.labelled])

    def corpora(self) -> tuple[Corpus, Corpus]:
        """The labelled rows and the others. Their texts are in memory, and not in a file."""
        rows = [*(row for row, _ in self.labelled), *self.unlabelled]
        examples = [answer.applied_to(row.example, self.task) for row, answer in self.labelled]
        examples += [row.example for row in self.unlabelled]
        whole = Corpus(
            cast(RowFile[Example], examples),
            list(range(len(rows))),
            [example.id for example in examples],
            [example.label for example in examples],
            [example.group for example in examples],
            [row.text_number for row in rows],  # A text's questions then share a fold.
        )
        count = len(self.labelled)
        return whole.take(range(count)), whole.take(range(count, len(rows)))


class Fit(NamedTuple):
    model: NgramModel
    held_out: CrossValidation | None  # It is for the labelled rows that the fit used, in order.
    recipe: Recipe


class Fitter:
    """`saved` is the model that the project started from, if it is one that a fit can build on."""

    def __init__(self, settings: Settings, folder: Path, saved: NgramModel | None) -> None:
        self.settings, self.folder, self.saved = settings, folder, saved
        self.encoder_problem: str | None = None

    @cached_property
    def _with_encoder(self) -> Start | None:
        """It takes seconds to load, so it is loaded only once a fit needs it."""
        if self.saved and self.saved.embedder:
            start = own_sentence_encoder(self.settings.recipe(), self.saved)
            return with_caches(start, self.folder)
        try:
            start = with_sentence_encoder(self.settings.recipe(), self.saved)
        except InputError as error:
            self.encoder_problem = f"The model learns from words alone. {error}"
            return None
        return with_caches(start, self.folder)

    def _extends(self, task: Task) -> bool:
        return bool(self.saved and len(task.values) > len(self.saved.config.id2label))

    def continues(self, task: Task) -> bool:
        """Whether a fit builds on the saved model. A new label needs the encoder for that."""
        return bool(self.saved and (not self._extends(task) or self.encoder_start(task)))

    def encoder_start(self, task: Task) -> Start | None:
        """None if the fit is of words alone, and so has no use for rows without a label."""
        if self.settings.has_questions or not task.has_classes or not self.settings.allows_encoder:
            return None
        return self._with_encoder

    def _start_from(self, saved: NgramModel, recipe: Recipe, rows: Corpus) -> Start:
        if saved.embedder and self._with_encoder:
            return replace(self._with_encoder, saved=saved)
        return Start(word_encoder(recipe, rows, saved.encoder), saved=saved)

    def with_cached_vectors(self, model: NgramModel) -> NgramModel:
        start = self._with_encoder if model.embedder else None
        return replace(model, encoder=start.encoder, embedder=start.embedder) if start else model

    def _from_names(self, rows: TrainingSet, teacher: Start, with_folds: bool) -> Fit:
        task, start = rows.task, teacher
        named = {str(label.value): label.description or None for label in rows.labels}
        recipe = self.settings.recipe(task=task.name, labels=named)
        descriptions = usable_descriptions(descriptions_of(named), task.names)
        usable = sum(
            bool(text or count) for text, count in zip(descriptions, rows.counts, strict=True)
        )
        if not self.saved and usable < (1 if task.several_labels else 2):
            raise NotYet("These names say too little. Describe them, or label a document for each.")
        labelled, unlabelled = rows.corpora()
        if self.saved:
            start = self._start_from(self.saved, recipe, labelled.followed_by(unlabelled))
            teacher = start if start.embedder else teacher
        inputs = (recipe, task, descriptions, labelled, unlabelled, teacher, start)
        return Fit(*from_names.train(*inputs, rows.known(), with_folds), recipe)

    def _from_saved(self, saved: NgramModel, rows: TrainingSet) -> Fit:
        """New labels are added first, and then all labels are corrected by the answers."""
        recipe = self.settings.recipe(task=rows.task.name, labels=None)
        if self._extends(rows.task) and (teacher := self.encoder_start(rows.task)):
            saved = self._from_names(rows, teacher, with_folds=False).model
        if not rows.labelled:
            return Fit(saved, None, recipe)
        labelled, _ = replace(rows, unlabelled=[]).corpora()
        start = self._start_from(saved, recipe, labelled)
        return Fit(correct(recipe, rows.task, labelled, start, rows.known()), None, recipe)

    def _from_words(self, rows: TrainingSet) -> Fit:
        """This fit cannot leave a label open, so it takes an answer's list of labels as whole."""
        task = rows.task
        texts = {row.text_number for row, _ in rows.labelled}
        answers = {str(answer.label) for _, answer in rows.labelled}
        if min(len(texts), len(answers)) < 2:
            raise NotYet("The model starts once two documents have different answers.")
        labelled, _ = replace(rows, unlabelled=[]).corpora()
        recipe = self.settings.recipe(task=task.name, labels=None)
        start = Start(word_encoder(recipe, labelled))
        train = from_questions.train if self.settings.has_questions else from_rows.train
        return Fit(*train(recipe, task, labelled, start), recipe)

    def fit(self, rows: TrainingSet, with_folds: bool = False) -> Fit:
        """`with_folds` asks for held-out results, which a fit from words has anyway."""
        if self.saved and self.continues(rows.task):
            fit = self._from_saved(self.saved, rows)
        elif teacher := self.encoder_start(rows.task):
            fit = self._from_names(rows, teacher, with_folds)
        else:
            fit = self._from_words(rows)
        # The reviewed rows are mostly hard ones, so they cannot calibrate the scores of the others.
        fit.model.config.calibrated = False
        return fit
