"""What the live page can ask of its server. Each action takes and returns JSON objects."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ..options import Options
from ..output.escaping import printable
from ..output.page.labels import Labels
from ..output.page.rendering import embedded_json, render
from . import exports
from .audit import run_audit
from .learner import Learner
from .listing import Listing, View
from .page_rows import PageRows

Json = dict[str, Any]


class _RowsRequest(Options):
    view: dict[str, Any] = Field(default_factory=dict)
    listed: list[int] = Field(default_factory=list)
    size: int = Field(0, ge=0, le=1000)


class _StateRequest(Options):
    revision: int = 0  # The last that the page has heard of.
    target: float = Field(0.95, gt=0, lt=1)


class _AuditRequest(Options):
    count: int = Field(ge=1, le=10_000)


class Api:
    def __init__(self, learner: Learner, folder: Path) -> None:
        self.learner, self.project, self.folder = learner, learner.project, folder
        self.listing, self.page_rows = Listing(learner), PageRows(learner)

    def page(self) -> str:
        project, task = self.project, self.project.task
        data = {
            "labels": [printable(label.value) for label in project.labels],
            "numeric": not task.has_classes,
            "several": task.several_labels,
            "task": task.name,
            "questions": self.listing.questions,
            "phrases": [],
            "has_truth": any(row.truth for row in project.rows),
            "revision": project.revision,
        }
        return render(
            "live.html.j2",
            title=self.folder.resolve().name,
            labels=Labels.of_task(task),
            is_live=True,
            unreadable=project.unreadable,
            data=embedded_json(data),
            fingerprint="",
        )

    def rows(self, body: Json) -> Json:
        request = _RowsRequest.parse(body, "request")
        view, generation = View.parse(request.view, "view"), self.learner.generation
        places, left, matching = self.listing.next_rows(view, request.listed, request.size)
        build = self.page_rows.table_rows if view.layout == "table" else self.page_rows.cards
        counts = {"left": left, "matching": matching, "total": len(self.project.rows)}
        return {"rows": build(places), "generation": generation, **counts}

    def card(self, body: Json) -> Json:
        row = self.project.row(body.get("number"))
        return self.page_rows.cards(np.array([self.project.places[row.number]]))[0]

    def decide(self, body: Json) -> Json:
        """It returns once the decision is on the disk, or else says that another tab came first."""
        number = self.project.row(body.get("number")).number
        with self.project.lock:
            is_saved = self.project.decide(number, body.get("answer"), body.get("revision"))
            return {"saved": is_saved, "decision": self.project.decision_for_page(number)}

    def label(self, body: Json) -> Json:
        self.project.edit_label(body.get("number"), body.get("name"), body.get("description", ""))
        return {}

    def task(self, body: Json) -> Json:
        self.project.change_task(body.get("name"))
        return {}

    def audit(self, body: Json) -> Json:
        self.project.draw_audit(_AuditRequest.parse(body, "request").count)
        return {}

    def model(self, body: Json) -> Json:
        return {"folder": printable(exports.save_model(self.learner, self.folder))}

    def state(self, body: Json) -> Json:
        request = _StateRequest.parse(body, "request")
        learner, project, snapshot = self.learner, self.project, self.learner.snapshot
        model = {
            "exists": snapshot is not None,
            "generation": learner.generation,
            "is_fitting": learner.fitted_version != project.version,
            "is_given": snapshot is not None and snapshot.save is None,
            "trained_on": snapshot.trained_on if snapshot else 0,
            "read": int(learner.is_read.sum()),
            "note": printable(learner.note),
        }
        audit = run_audit(learner, snapshot, request.target)
        with project.lock:
            return {
                "task": project.task.name,
                "can_change_task": project.can_change_task,
                "labels": [
                    {"name": printable(label.value), "description": printable(label.description)}
                    for label in project.labels
                ],
                "answered": int(project.is_answered.sum()),
                "total": len(project.rows),
                "revision": project.revision,
                "decisions": list(map(project.decision_for_page, project.since(request.revision))),
                "model": model,
                "audit": audit,
            }
