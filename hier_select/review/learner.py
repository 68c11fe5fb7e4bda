"""Keeps a project's model up to date: it refits after each change, and reads the rest between."""

import logging
import threading
import time

import numpy as np

from ..utils.errors import InputError
from .fitting import Fitter, NotYet, TrainingSet
from .project import Project
from .snapshot import Origin, Snapshot
from .values import FieldModel

logger = logging.getLogger(__name__)

THREAD_NAME = "refit"
# A fit learns from a random pool of the unlabelled rows, so that its time does not grow with them.
POOL_ROWS, POOL_CHARACTERS = 5000, 3_000_000
FIRST_FIT_CHARACTERS = 8000  # The first model comes soon, and later ones have more rows.
READ_CHARACTERS = 15_000  # A refit waits while the encoder reads this much, which is about 1 s.
REREAD_CHARACTERS = 250_000  # Rows whose vectors are known are much faster to answer.
_WAIT_SECONDS = 0.05


class Learner:
    """Fits and runs a project's model. It works in a thread of its own, and others only read."""

    def __init__(self, project: Project, fitter: Fitter) -> None:
        self.project, self.fitter = project, fitter
        self._given: Snapshot | None = None  # That of `--model`.
        self._snapshot: Snapshot | None = None
        self.fields: FieldModel | None = None
        self.generation = 0  # It rises with each new model.
        self.note = ""  # Why there is no model, or no newer one.
        self.has_failed = False  # The last fit or reading did, so the model is out of date.
        self.fitted_version = -1  # The project's version at the last attempt to fit.
        self._full_version = -1  # The same, for an attempt that had the whole pool.
        self._is_running = self._is_stopping = False
        self._working = threading.Lock()
        rows = project.rows
        self.luck = np.random.default_rng(0).random(len(rows))
        self._sizes = np.array([row.size for row in rows])
        has_truth = np.array([row.truth is not None for row in rows], bool)
        self._order = np.lexsort((self.luck, ~has_truth))  # The order of reading.
        self._in_pool = has_truth.copy()
        others = self._order[~has_truth[self._order]]
        self._in_pool[self.first(others[:POOL_ROWS], POOL_CHARACTERS)] = True
        self.is_read = np.zeros(len(rows), bool)  # If there is an encoder, it has read these.
        self._fitted_pool = 0  # How many of the pool's rows the last fit could use.

    @property
    def snapshot(self) -> Snapshot | None:
        """The newest model, unless the task or the labels have changed under it."""
        snapshot = self._snapshot
        return snapshot if snapshot and snapshot.suits(self.project) else None

    @property
    def is_full(self) -> bool:
        """Whether the last fit had the whole pool. Until then, the model is only a warm-up."""
        return self._full_version == self.fitted_version

    def first(self, places: np.ndarray, characters: int) -> np.ndarray:
        """Return as many of the first places as have this many characters, and at least one."""
        return places[: self._sizes[places].cumsum().searchsorted(characters) + 1]

    def _publish(self, snapshot: Snapshot, places: np.ndarray) -> None:
        if self._snapshot:
            snapshot.inherit(self._snapshot)
        snapshot.read(self.project.rows, places)
        self.is_read[places] = True
        self._snapshot = snapshot
        self.generation += 1

    def _usable(self, project: Project, start: np.ndarray) -> np.ndarray:
        """Return the places of the rows for a fit. An encoder must have read the pool's rows."""
        reads_slowly = bool(self._given or self.fitter.encoder_for(project))
        usable = self._in_pool & self.is_read if reads_slowly else self._in_pool.copy()
        usable[start] = True
        self._fitted_pool = int((usable & self._in_pool).sum())
        usable[project.reviewed()] = True
        others = self._order[~project.sample.is_withheld[self._order]]
        usable[others[:1]] = True  # The audit may have taken all of the first rows.
        # Names such as 0 and 1 say nothing, so a fit needs rows of two labels, however rare.
        for label in np.flatnonzero(project.has_label[others].any(axis=0))[:2]:
            usable[others[project.has_label[others, label].argmax()]] = True
        return np.flatnonzero(usable & ~project.sample.is_withheld)

    def _refit_fields(self, project: Project) -> None:
        previous, self.fields = self.fields, self.fitter.fit_fields(project, self._order)
        self.generation += (previous and previous.reader) is not (
            self.fields and self.fields.reader
        )

    def _refit(self, project: Project) -> None:
        if self.fitter.follow(project.settings):
            self._given = None
        # A refit of the fields is quick, but their first fit is not, and then the labels go first.
        if self.fields and self.fields.reader.specs == project.settings.fields:
            self._refit_fields(project)
        try:
            self._refit_labels(project)
        finally:
            self._refit_fields(project)

    def _refit_labels(self, project: Project) -> None:
        task, count = project.task, len(project.rows)
        if project.has_only_fields:
            raise NotYet
        if task.has_classes and len(task.values) < 2 - task.several_labels:
            wanted = "a label" if task.several_labels else "two labels or more"
            other = "" if project.settings.fields else ", or a field"
            raise NotYet(f"Add {wanted}{other}, and the model starts.")
        start = self.first(self._order, FIRST_FIT_CHARACTERS)
        if not self._given and (model := self.fitter.first_model):
            numbers = list(range(len(model.task.values) * model.task.has_classes))
            self._given = Snapshot(model, count, numbers)
            self._publish(self._given, start)
        places = self._usable(project, start)
        if not len(places):
            raise NotYet("The audit has every document. End it, and the model can learn.")
        rows, snapshot = TrainingSet.of(project, places), self._given
        if fitted := self.fitter.fit(rows, self._given):
            by_llm = sum(not project.peoples_answer(row) for row, _ in rows.labelled)
            counts = len(rows.labelled) - by_llm, by_llm
            origin = Origin(fitted.recipe, project.sample.is_withheld, *counts)
            snapshot = Snapshot(fitted.model, count, project.labels.numbers, origin)
        assert snapshot is not None
        self._publish(snapshot, places)

    def refit(self) -> None:
        """Fit a model to the project as it is now. A fit that fails leaves the previous one."""
        project, has_failed, is_final = self.project.frozen(), False, False
        try:
            self._refit(project)
            self.note = self.fitter.note or self.fitter.encoder_problem
        except NotYet as reason:  # What an older model learnt has been taken back.
            self.note, self._snapshot, is_final = str(reason), None, True
        except InputError as reason:
            self.note, has_failed = str(reason), True
        except Exception as error:
            logger.exception("The refit failed. Your decisions are saved.")
            self.note = f"The last refit failed ({error!r:.200}). Your decisions are saved."
            has_failed = True
        self.has_failed = has_failed
        if is_final or has_failed or self._fitted_pool == self._in_pool.sum():
            self._full_version = project.version
        self.fitted_version = project.version

    def read_more(self) -> bool:
        """Answer some of the rows that the model has not read. Return whether there were any."""
        snapshot, order = self.snapshot, self._order
        if snapshot is None:
            return False
        # The audit's rows come first, since its estimate waits for them.
        unread = np.concatenate([self.project.sample.places, order])
        unread, stale = unread[~self.is_read[unread]], order[~snapshot.is_fresh[order]]
        has_encoder = snapshot.model.config.has_pretrained_layers
        places = self.first(unread, READ_CHARACTERS if has_encoder else REREAD_CHARACTERS)
        places = places if len(places) else self.first(stale, REREAD_CHARACTERS)
        snapshot.read(self.project.rows, places)
        self.is_read[places] = True
        return len(places) > 0

    @property
    def needs_refit(self) -> bool:
        """True after a change, and each time that the pool's read rows double or are complete."""
        read = int((self._in_pool & self.is_read).sum())
        enough = min(2 * self._fitted_pool, int(self._in_pool.sum()))
        has_grown = read > self._fitted_pool and read >= enough and not self.is_full
        return self.fitted_version != self.project.version or has_grown

    def step(self) -> bool:
        """Do the next piece of work. Return whether there was any."""
        if was_due := self.needs_refit:
            self.refit()
        # It reads between any two refits too, so that a fast reviewer cannot hold that up for good.
        return self.read_more() or was_due

    def start(self) -> None:
        self._is_running = True
        threading.Thread(target=self._run, name=THREAD_NAME, daemon=True).start()

    def _run(self) -> None:
        while not self._is_stopping:
            self.project.changed.clear()
            try:
                with self._working:
                    has_worked = self._is_stopping or self.step()
            except Exception as error:
                logger.exception("The model could not read the documents.")
                self.note, has_worked = f"The model could not read on ({error!r:.200}).", False
                self.has_failed, self._full_version = True, self.fitted_version
            if not has_worked:
                self.project.changed.wait()

    def stop(self) -> None:
        """Stop the thread after its running step, since torch can crash if Python exits in one."""
        self._is_stopping = True
        self.project.changed.set()
        with self._working:
            pass

    def current(self, places: np.ndarray) -> Snapshot | None:
        """Return the newest model, with its own answers for those of these rows that are read."""
        snapshot = self.snapshot
        if snapshot:
            snapshot.read(self.project.rows, places[self.is_read[places]])
        return snapshot

    def finished(self) -> tuple[Project, Snapshot | None]:
        """Wait for the full fit of every decision so far. Return it with the project as it is."""
        wanted = self.project.version
        while not self._is_stopping:
            with self.project.lock:
                snapshot = self.snapshot
                if snapshot is None and self._snapshot:  # A label was removed meanwhile.
                    wanted = self.project.version
                if self._full_version >= wanted:
                    if self.has_failed:
                        raise InputError(f"The model is not up to date. {self.note}")
                    return self.project.frozen(), snapshot
            if self._is_running:
                time.sleep(_WAIT_SECONDS)
            else:
                self.step()
        raise InputError("The server is stopping.")
