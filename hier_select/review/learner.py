"""Keeps a project's model up to date: it refits after each change, and reads the rest between."""

import logging
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..linear.model import NgramModel
from ..model import Model
from ..storage.folders import save_model
from ..training.specs import Ngrams
from .answers import Answer
from .first_model import FirstModel
from .fitting import Fit, Fitter, NotYet, TrainingSet
from .project import Project
from .rows import Content, Row
from .snapshot import Snapshot, labels_at

logger = logging.getLogger(__name__)

THREAD_NAME = "refit"
# A fit learns from a random pool of the unlabelled rows, so that its time does not grow with them.
POOL_ROWS, POOL_CHARACTERS = 5000, 3_000_000
FIRST_FIT_CHARACTERS = 60_000  # The first model comes soon, and later ones have more rows.
READ_CHARACTERS = 15_000  # A refit waits while the encoder reads this much, which is about 1 s.
REREAD_CHARACTERS = 250_000  # Rows whose vectors are known are much faster to answer.


def _explainer(model: NgramModel) -> Model:
    return Model(model)


def _save(fit: Fit, folder: Path, metrics: dict[str, Any]) -> None:
    save_model(folder, fit.model, None, Ngrams(fit.recipe).recipe_to_save(), metrics)


class Learner:
    """`run` is for a thread of its own. Other threads only read the attributes."""

    def __init__(self, project: Project, folder: Path, first: FirstModel | None = None) -> None:
        self.project, self.first = project, first
        self.fitter = Fitter(project.settings, folder, first.ngrams if first else None)
        self.snapshot: Snapshot | None = None
        self.generation = 0  # It rises with each new model.
        self.note = ""  # Why there is no model, or no newer one.
        self.fitted_version = -1  # The project's version at the last attempt to fit.
        self._fitting_version = -1
        self.is_stopping = False
        self._working = threading.Lock()
        self._idle = threading.Condition()
        rows = project.rows
        self.luck = np.random.default_rng(0).random(len(rows))
        self._sizes = np.array([row.size for row in rows])
        has_truth = np.array([row.truth is not None for row in rows], bool)
        self._order = np.lexsort((self.luck, ~has_truth))  # The order of reading.
        self._in_pool = has_truth.copy()
        others = self._order[~has_truth[self._order]]
        self._in_pool[self._first(others[:POOL_ROWS], POOL_CHARACTERS)] = True
        self.is_read = np.zeros(len(rows), bool)  # If there is an encoder, it has read these.
        self._fitted_pool = 0  # How many of the pool's rows the last fit could use.

    def _first(self, places: np.ndarray, characters: int) -> np.ndarray:
        """As many of the first places as have this many characters, and at least one."""
        return places[: self._sizes[places].cumsum().searchsorted(characters) + 1]

    def _whole(self, row: Row, answer: Answer) -> Answer:
        """For a fit that needs whole answers, the present model gives the labels that are open."""
        if answer.covers(self.project.task):
            return answer
        predicted = labels_at(self.snapshot, self.project.places[row.number])
        return Answer(answer.labels_with(predicted), answer.evidence)

    def _training_set(
        self, usable: np.ndarray, withheld: frozenset[Content], takes_partial_answers: bool
    ) -> TrainingSet:
        project = self.project
        rows = [project.rows[place] for place in np.flatnonzero(usable)]
        answers = [(row, project.answer_of(row)) for row in rows if row.content not in withheld]
        labelled = [(row, own) for row, own in answers if own]
        if not takes_partial_answers:
            labelled = [(row, self._whole(row, own)) for row, own in labelled]
        unlabelled = [row for row, own in answers if not own]
        return TrainingSet(project.task, project.labels, labelled, unlabelled)

    def _publish(self, snapshot: Snapshot, places: np.ndarray) -> None:
        if self.snapshot:
            snapshot.inherit(self.snapshot)
        snapshot.read(self.project.rows, places)
        self.is_read[places] = True
        self.snapshot = snapshot
        self.generation += 1

    def _refit(self) -> None:
        project, first = self.project, self.first
        if project.task.has_classes and len(project.labels) < 2 - project.task.several_labels:
            wanted = "a label" if project.task.several_labels else "two labels or more"
            raise NotYet(f"Add {wanted}, and the model starts.")
        start = self._first(self._order, FIRST_FIT_CHARACTERS)
        if first and not self.snapshot:
            model = first.ngrams and self.fitter.with_cached_vectors(first.ngrams)
            explainer = _explainer(model) if model else first.explainer
            first.snapshot = Snapshot(explainer, len(project.rows))
            self._publish(first.snapshot, start)
        fitter, task = self.fitter, project.task
        takes_partial_answers = fitter.continues(task) or bool(fitter.encoder_start(task))
        reads_slowly = bool(first or fitter.encoder_start(task))
        usable = self._in_pool & self.is_read if reads_slowly else self._in_pool.copy()
        usable[start] = True
        self._fitted_pool = int((usable & self._in_pool).sum())
        with project.lock:
            self._fitting_version, withheld = project.version, project.withheld()
            usable[project.places_of([*project.reviewed(), *project.audit])] = True
            rows = self._training_set(usable, withheld, takes_partial_answers)
        places, trained_on = np.flatnonzero(usable), len(rows.labelled)
        fit = first.refit(project, self.fitter, rows) if first else self.fitter.fit(rows)
        snapshot = first.snapshot if first else None
        if fit:
            save = partial(_save, fit)
            snapshot = Snapshot(_explainer(fit.model), len(usable), save, withheld, trained_on)
        assert snapshot is not None
        self._publish(snapshot, places)

    def refit(self) -> None:
        """A fit that fails leaves the previous model in place."""
        self._fitting_version = self.project.version
        try:
            self._refit()
            self.note = (self.first and self.first.note) or self.fitter.encoder_problem or ""
        except (NotYet, InputError) as reason:
            self.note = str(reason)
        except Exception as error:
            logger.exception("The refit failed. Your decisions are saved.")
            self.note = f"The last refit failed ({error!r:.200}). Your decisions are saved."
        if self.snapshot and type(self.snapshot.task) is not type(self.project.task):
            self.snapshot = None  # The reviewer has chosen another task.
        self.fitted_version = self._fitting_version

    def read_more(self) -> bool:
        """Answers some of the rows that the model has not read. Returns whether there were any."""
        snapshot = self.snapshot
        if snapshot is None:
            return False
        unread, stale = (
            self._order[~own[self._order]] for own in (self.is_read, snapshot.is_fresh)
        )
        has_encoder = snapshot.explainer.config.has_pretrained_layers
        places = self._first(unread, READ_CHARACTERS if has_encoder else REREAD_CHARACTERS)
        places = places if len(places) else self._first(stale, REREAD_CHARACTERS)
        snapshot.read(self.project.rows, places)
        self.is_read[places] = True
        return len(places) > 0

    @property
    def needs_refit(self) -> bool:
        """After a change, and each time that the pool's read rows have doubled or are complete."""
        read = int((self._in_pool & self.is_read).sum())
        enough = min(2 * self._fitted_pool, int(self._in_pool.sum()))
        has_grown = read > self._fitted_pool and read >= enough
        return self.fitted_version != self.project.version or has_grown

    def step(self) -> bool:
        """Returns whether there was anything to do."""
        if was_due := self.needs_refit:
            self.refit()
            with self._idle:
                self._idle.notify_all()
        # It reads between any two refits too, so that a fast reviewer cannot hold that up for good.
        return self.read_more() or was_due

    def run(self) -> None:
        while not self.is_stopping:
            self.project.changed.clear()
            try:
                with self._working:
                    has_worked = self.is_stopping or self.step()
            except Exception as error:
                logger.exception("The model could not read the documents.")
                self.note, has_worked = f"The model could not read on ({error!r:.200}).", False
            if not has_worked:
                self.project.changed.wait()

    def stop(self) -> None:
        """It waits for the running step, since torch can crash if Python exits meanwhile."""
        self.is_stopping = True
        self.project.changed.set()
        with self._working:
            pass

    def current(self, places: np.ndarray) -> Snapshot | None:
        """The newest model, with its own answers for those of these rows that have been read."""
        snapshot = self.snapshot
        if snapshot:
            snapshot.read(self.project.rows, places[self.is_read[places]])
        return snapshot

    def wait_for_refit(self) -> None:
        """Waits until the model has learnt from every change so far."""
        version = self.project.version
        with self._idle:
            self._idle.wait_for(lambda: self.fitted_version >= version)
