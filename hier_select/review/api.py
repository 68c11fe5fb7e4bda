"""What the live page can ask of its server. Each action takes and returns JSON objects."""

import threading
from pathlib import Path
from typing import Any

import regex
from pydantic import Field

from ..output.escaping import printable
from ..output.page.cards import PageLabels
from ..output.page.page import embedded_json, render
from ..runtime.fields.spec import TYPES, FieldSpec
from ..runtime.text.ignore import check_pattern
from ..utils.errors import InputError
from ..utils.options import Options
from . import exports
from .audit import Audit, run_audit
from .labels import LabelSet
from .learner import Learner
from .listing import Listing, View
from .page_rows import PageRows
from .settings import Settings

Json = dict[str, Any]

_PHRASE = r"(?i)(?<!\w){}(?!\w)"


class _RowsRequest(Options):
    view: dict[str, Any] = Field(default_factory=dict)
    listed: list[int] = Field(default_factory=list)
    size: int = Field(0, ge=0, le=1000)


class _StateRequest(Options):
    revision: int = 0  # The last that the page has heard of.
    target: float = Field(0.95, gt=0, lt=1)


class _AuditRequest(Options):
    count: int = Field(50, ge=1, le=10_000)
    take_back: bool = False


class _LabelRequest(Options):
    """A change to one label. Only what the reviewer changed is sent, so tabs undo nothing."""

    number: int | None = None  # Without it, `name` is a new label.
    name: str | None = None
    description: str | None = None
    remove: bool = False
    into: int | None = None  # With `remove`, the label to merge it into.
    restore: bool = False

    def applied_to(self, labels: LabelSet, revision: int) -> LabelSet:
        number = self.number
        if number is None:
            labels = labels.added(self.name or "")
            number = labels.numbers[-1]
        elif self.remove:
            return labels.without(number, self.into, revision)
        elif self.restore:
            return labels.restored(number)
        elif self.name is not None:
            labels = labels.renamed(number, self.name)
        return labels if self.description is None else labels.described(number, self.description)


class _FieldRequest(Options):
    """A field to add, or with `remove` to take away. Its decisions stay, for if it comes back."""

    name: str
    type: str = ""
    question: str | None = None
    several: bool = False
    pattern: str | None = None
    remove: bool = False

    def applied_to(self, settings: Settings) -> Settings:
        if self.remove:
            return settings.with_fields([own for own in settings.fields if own.name != self.name])
        name = printable(" ".join(self.name.split()))
        added = FieldSpec(
            name, self.type, self.question or None, self.several, self.pattern or None
        )
        return settings.with_fields([*settings.fields, added])


class _IgnoreRequest(Options):
    """A phrase to hide from the model, or a pattern to stop hiding."""

    phrase: str = Field("", max_length=1000)
    restore: str | None = None

    def applied_to(self, settings: Settings) -> Settings:
        patterns = [own for own in settings.ignore if own != self.restore]
        if words := [regex.escape(word) for word in self.phrase.split()]:
            patterns.append(_PHRASE.format(r"\s+".join(words)))
            check_pattern(patterns[-1])
        return settings.with_data_keys(ignore=list(dict.fromkeys(patterns)))


def _ignored(pattern: str) -> Json:
    """Return a pattern with its phrase, or with itself if it was not made from one."""
    start, end = _PHRASE.split("{}")
    if not (pattern.startswith(start) and pattern.endswith(end)):
        return {"pattern": pattern, "name": pattern}
    words = pattern[len(start) : -len(end)].replace(r"\s+", " ")
    return {"pattern": pattern, "name": regex.sub(r"\\(.)", r"\1", words)}


def _labels_for_page(labels: LabelSet) -> Json:
    def named(number: int) -> Json:
        label = labels.labels[number]
        name, description = printable(label.value), printable(label.description)
        return {"number": number, "name": name, "description": description}

    def removed(number: int) -> Json:
        target = labels.labels[number].merged_into
        name = None if target is None else named(target)["name"]
        return named(number) | {"into": target, "into_name": name}

    return {"labels": [*map(named, labels.numbers)], "removed": [*map(removed, labels.removed)]}


class Api:
    """The actions of one project. Labels are given by their places, except to `label`.

    Places shift when a label is removed or restored. So whatever has them also has `removed`, the
    numbers of the removed labels, and is dropped by a side that knows other ones.
    """

    def __init__(self, learner: Learner, folder: Path) -> None:
        self.learner, self.project, self.folder = learner, learner.project, folder
        self.listing, self.page_rows = Listing(learner), PageRows(learner)
        self._drawing = threading.Lock()  # The labels stay as they are while rows are built.
        self._last_audit: tuple[object, Audit] | None = None

    def page(self) -> str:
        with self.project.lock:
            project, task = self.project, self.project.task
            data = {
                "labels": [printable(label.value) for label in project.labels.in_use],
                "removed": project.labels.removed,
                "numeric": not task.has_classes,
                "several": task.several_labels,
                "task": task.name,
                "questions": self.listing.questions,
                "fields": project.settings.fields,
                "phrases": [],
                "has_truth": project.has_truth,
                "revision": project.revision,
            }
        return render(
            "live.html.j2",
            title=self.folder.resolve().name,
            labels=PageLabels.of_task(task),
            is_live=True,
            has_fields=bool(project.settings.fields),
            field_types=TYPES,
            unreadable=project.unreadable,
            data=embedded_json(data),
            fingerprint="",
        )

    def rows(self, body: Json) -> Json:
        request = _RowsRequest.parse(body, "request")
        view, generation = View.parse(request.view, "view"), self.learner.generation
        build = self.page_rows.table_rows if view.layout == "table" else self.page_rows.cards
        with self._drawing:
            counts = self.listing.next_rows(view, request.listed, request.size)._asdict()
            rows, removed = build(counts.pop("places")), self.project.labels.removed
        total = len(self.project.rows)
        return {"rows": rows, "generation": generation, "removed": removed, "total": total} | counts

    def card(self, body: Json) -> Json:
        places = self.project.places_of([self.project.row(body.get("number"))])
        with self._drawing:
            return self.page_rows.cards(places)[0] | {"removed": self.project.labels.removed}

    def decide(self, body: Json) -> Json:
        """Return once the decision is on the disk, or else say that another tab came first."""
        project = self.project
        number = project.row(body.get("number")).number
        with project.lock:
            if body.get("removed", project.labels.removed) != project.labels.removed:
                raise InputError("A label has just been deleted, merged or brought back.")
            reader = fields.reader if (fields := self.learner.fields) else None
            is_saved = project.decide(number, body.get("answer"), body.get("revision"), reader)
            return {"saved": is_saved, "decision": project.decision_for_page(number)}

    def label(self, body: Json) -> Json:
        request, project = _LabelRequest.parse(body, "request"), self.project
        with self._drawing:
            project.change_labels(lambda labels: request.applied_to(labels, project.revision))
        return {}

    def field(self, body: Json) -> Json:
        with self._drawing:
            self.project.change_settings(_FieldRequest.parse(body, "request").applied_to)
        return {}

    def ignore(self, body: Json) -> Json:
        with self._drawing:
            self.project.change_settings(_IgnoreRequest.parse(body, "request").applied_to)
        return {}

    def phrases(self, body: Json) -> Json:
        self.learner.finished()
        with self._drawing:
            return {"sections": self.page_rows.phrases()}

    def candidates(self, body: Json) -> Json:
        row = self.project.row(body.get("number"))
        return {"values": self.page_rows.candidates(row, str(body.get("field")))}

    def task(self, body: Json) -> Json:
        with self._drawing:
            self.project.change_task(body.get("name"))
        return {}

    def audit(self, body: Json) -> Json:
        request = _AuditRequest.parse(body, "request")
        if request.take_back:
            self.project.take_back_audit()
        else:
            self.project.draw_audit(request.count)
        return {}

    def model(self, body: Json) -> Json:
        return {"folder": printable(exports.save_model(self.learner, self.folder))}

    def _audit(self, target: float) -> Audit:
        """Return the audit of the full fit. A poll repeats it only after a change."""
        learner, project = self.learner, self.project
        with project.lock:
            snapshot, fields = learner.snapshot, learner.fields
            is_read = snapshot is None or bool(learner.is_read[project.sample.places].all())
            if not (is_ready := learner.is_full and is_read):
                snapshot = fields = None
            key = (
                is_ready,
                learner.fitted_version,
                snapshot,
                project.version,
                project.revision,
                target,
            )
            if (last := self._last_audit) and last[0] == key:
                return last[1]
            project = project.frozen()
        audit = run_audit(project, snapshot, target, fields)
        if audit.counted and not is_ready:
            audit.notes.append("The estimate waits until the model has read the documents.")
        self._last_audit = key, audit
        return audit

    def state(self, body: Json) -> Json:
        request = _StateRequest.parse(body, "request")
        learner, project, snapshot = self.learner, self.project, self.learner.snapshot
        origin, fields = snapshot.origin if snapshot else None, learner.fields
        model = {
            "exists": snapshot is not None or fields is not None,
            "generation": learner.generation,
            "is_fitting": learner.fitted_version != project.version,
            "is_given": snapshot is not None and origin is None,
            "trained_on": origin.answers if origin else 0,
            "model_labelled": origin.model_labelled if origin else 0,
            "cells": fields.cells if fields else 0,
            "read": int(learner.is_read.sum()) if snapshot else len(project.rows),
            "note": printable(learner.note),
        }
        audit = self._audit(request.target)
        with project.lock:
            return {
                "task": project.task.name,
                "can_change_task": project.can_change_task,
                **_labels_for_page(project.labels),
                "fields": project.settings.fields,
                "ignored": list(map(_ignored, project.settings.ignore)),
                "answered": int(project.is_answered.sum()),
                "begun": int((~project.is_answered[project.reviewed()]).sum()),
                "total": len(project.rows),
                "revision": project.revision,
                "decisions": list(map(project.decision_for_page, project.since(request.revision))),
                "model": model,
                "audit": audit,
            }
