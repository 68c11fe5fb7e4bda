"""Projects for the tests: in this process, or behind a real server on the loopback address."""

import csv
import json
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from io import BytesIO
from urllib.parse import urlsplit

import openpyxl

from hier_select.review import exports
from hier_select.review.api import Api
from hier_select.review.command import open_project

from ..models import ROOT

WORDS_ONLY = {"model.sentence_embeddings": "none"}


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return str(path)


def sheets(content):
    """Each sheet's rows, as dicts."""
    found = {}
    for sheet in openpyxl.load_workbook(BytesIO(content)):
        titles, *rows = sheet.values
        found[sheet.title] = [dict(zip(titles, row, strict=True)) for row in rows]
    return found


class Reviewer:
    """Does what the page does. The learner works only in `learn`, so that tests are repeatable."""

    def __init__(self, learner, folder):
        self.learner, self.api = learner, Api(learner, folder)

    def learn(self):
        while self.learner.step():
            pass
        assert "failed" not in self.learner.note
        return self.state()

    def state(self, **request):
        return json.loads(json.dumps(self.api.state(request), default=vars))

    def rows(self, size=1000, **view):
        page = self.api.rows({"view": view, "size": size})
        return json.loads(json.dumps(page["rows"], default=vars))

    def ids(self, **view):
        return [row["id"] for row in self.rows(layout="table", **view)]

    def decide(self, row, label, **answer):
        sent = {"label": label, **answer} if label is not None else None
        self.send(row["number"], sent)

    def send(self, number, answer):
        revision = self.learner.project.decision_for_page(number)["revision"]
        assert self.api.decide({"number": number, "answer": answer, "revision": revision})["saved"]

    def answer(self, name):
        """The stored decision on the row with this id."""
        return next(row for row in self.rows(layout="table") if row["id"] == name)["decision"][
            "answer"
        ]

    def names(self):
        return [label["name"] for label in self.state()["labels"]]

    def workbook(self):
        return sheets(exports.workbook(self.learner))

    def corrections(self):
        return [json.loads(line) for line in exports.corrections(self.learner).splitlines()]


@contextmanager
def reviewing(folder, data=None, flags=WORDS_ONLY, **options):
    with open_project(folder, data and str(data), flags=flags, **options) as learner:
        learner.project.store.read("PRAGMA synchronous = OFF")  # No test here cuts the power.
        yield Reviewer(learner, folder)


@contextmanager
def server(folder, *words, port=0):
    command = [sys.executable, "-m", "hier_select", "review", "--project", folder, "--no-browser"]
    command += ["--port", str(port), *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Reviewing at"))
            process.address = line.split()[-1]
            assert process.address.startswith("http://127.0.0.1:"), process.address
            parts = urlsplit(process.address)
            process.port, process.token = parts.port, parts.query.removeprefix("token=")
            yield process
        finally:
            process.kill()


def call(process, path, body=None, **headers):
    """The status and the content. Without a `body`, it is a GET."""
    headers = {"Authorization": f"Bearer {process.token}", **headers}
    with closing(HTTPConnection("127.0.0.1", process.port)) as connection:
        content = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, response.read()
