"""Whatever a reviewer does, what they saved stays, and an answer for one label teaches no other."""

import json
import random
from contextlib import ExitStack

import numpy as np
import pytest

import hier_select
from examples.generate_messages import REQUESTS, messages
from hier_select.output.page.cards import entries_of
from hier_select.review import exports
from hier_select.review.fitting import TrainingSet
from hier_select.utils.errors import InputError

from .projects import WORDS_ONLY, reviewing, write_table

SENTENCES = ["We may audit.", "It ends in May.", "Fees are due.", "Law governs.", "Hello there."]


class RandomReview:
    """Does at random what the page can do, and checks each step against what it should change."""

    def __init__(self, stack, folder, task, seed):
        self.stack, self.folder, self.chance = stack, folder / "p", random.Random(seed)
        self.several = task == "multi_label"
        rows = [{"id": n, "text": " ".join(self.chance.sample(SENTENCES, 3))} for n in range(5)]
        data, flags = write_table(folder / "d.csv", rows), {**WORDS_ONLY, "data.task": task}
        self.page = stack.enter_context(reviewing(self.folder, data, flags, labels=list("ABCD")))
        self.steps = []  # Each has the cells before it, and the function that undoes it.

    def numbers(self):
        return [label["number"] for label in self.page.state()["labels"]]

    def cells(self):
        """What is saved: {(row's id, label's number): (whether it has it, its sentences)}."""
        numbers, cells = self.numbers(), {}
        for row in self.page.rows(layout="table"):
            if answer := row["decision"]["answer"]:
                for place in answer["answered"] if self.several else answer["label"]:
                    spans = answer["evidence"][str(place) if self.several else "all"]
                    cells[row["id"], numbers[place]] = (place in answer["label"], spans)
        return cells

    def send(self, row, answer, numbers):
        """`answer` has the places that the labels had when they were `numbers`."""
        assert self.numbers()[: len(numbers)] == numbers
        self.page.send(row["number"], answer)

    def answer(self):
        row, numbers, before = self.chance.choice(self.page.rows()), self.numbers(), self.cells()
        place, old = self.chance.randrange(len(numbers)), row["decision"]["answer"]
        is_yes = not self.several or self.chance.random() < 0.6
        spans = sorted(self.chance.sample(row["text"]["spans"], self.chance.randint(1, 2)))
        new, others = {"label": [place], "evidence": {"all": spans}}, before
        if self.several:
            own = old or {"label": [], "evidence": {}, "answered": []}
            new = {
                "label": [n for n in own["label"] if n != place] + [place] * is_yes,
                "answered": [*own["answered"], place],
                "evidence": own["evidence"] | {str(place): spans},
            }
        else:
            others = {key: cell for key, cell in before.items() if key[0] != row["id"]}
        self.send(row, new, numbers)
        assert self.cells() == others | {(row["id"], numbers[place]): (is_yes, spans)}
        self.steps.append((before, lambda: self.send(row, old, numbers)))

    def remove(self):
        if len(self.numbers()) < 3:
            return
        (number, into), before = self.chance.sample(self.numbers(), 2), self.cells()
        into = self.chance.choice([into, None])
        self.page.api.label({"number": number, "remove": True, "into": into})
        after = self.cells()
        for (name, label), (is_yes, spans) in before.items():
            if label not in (number, into):
                assert after[name, label] == (is_yes, spans)
            elif into is not None and is_yes:
                assert after[name, into][0]
                assert all(span in after[name, into][1] for span in spans)
        assert number not in {label for _, label in after}
        restore = {"number": number, "restore": True}
        self.steps.append((before, lambda: self.page.api.label(restore)))

    def undo(self):
        if self.steps:
            before, take_back = self.steps.pop()
            take_back()
            assert self.cells() == before

    def rename(self):
        number = self.chance.choice([None, *self.numbers()])
        self.page.api.label({"number": number, "name": f"Name {self.chance.randrange(10**6)}"})

    def restart(self):
        self.stack.close()
        self.page = self.stack.enter_context(reviewing(self.folder, labels=list("ABCD")))

    def export(self):
        """The refit, the corrections and the workbook have the saved cells, and no others."""
        page, names = self.page, dict(zip(self.numbers(), self.page.names(), strict=True))
        cells = {(name, names[label]): cell for (name, label), cell in self.cells().items()}
        quotes = {key: spans for key, (is_yes, spans) in cells.items() if is_yes}
        project = page.learner.project
        trained = list(TrainingSet.of(project, np.arange(5)).splits().train)
        lines, book = page.corrections(), page.workbook()
        texts = {line["id"]: line["text"] for line in lines}
        said = {
            (row["id"], row["label"], row["evidence"])
            for row in book["Evidence"]
            if row["answered by"] == "reviewer"
        }
        assert said == {(*key, texts[key[0]][a:b]) for key in quotes for a, b in quotes[key]}
        if not self.several:
            assert {(row.id, row.label): [*map(list, row.gold)] for row in trained} == quotes
            assert {(own["id"], own["label"]): own["rationales"] for own in lines} == quotes
            return
        everything = list(names.values())
        assert {(r.id, n) for r in trained for n in r.answered or everything} == cells.keys()
        assert {
            (r.id, n): [*map(list, r.label_gold[n])] for r in trained for n in r.label
        } == quotes
        assert {(o["id"], n) for o in lines for n in o.get("answered", everything)} == cells.keys()
        marked = [(line["id"], own) for line in lines for own in line.get("rationales", [])]
        assert {(name, own["label"]): own["spans"] for name, own in marked} == {
            key: sorted(spans) for key, spans in quotes.items()
        }


@pytest.mark.slow
@pytest.mark.parametrize("task", ["multi_label", "classification"])
@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_a_reviewer_saved_changes(tmp_path, task, seed):
    with ExitStack() as stack:
        review = RandomReview(stack, tmp_path, task, seed)
        changes = {review.answer: 10, review.undo: 4, review.remove: 2}
        others = {review.rename: 1, review.restart: 1, review.export: 1}
        weights = changes | others
        for action in [
            *review.chance.choices([*weights], [*weights.values()], k=50),
            review.export,
        ]:
            before = review.cells()
            action()
            assert action in changes or review.cells() == before
        while review.steps:
            review.undo()
        assert review.cells() == {}


@pytest.mark.slow
def test_answers_for_one_label_leave_the_others_as_the_model_had_them(tmp_path):
    rows = [{"id": n, "text": row["text"]} for n, row in enumerate(messages(30, 0))]
    data, names = write_table(tmp_path / "d.csv", rows), list(REQUESTS)
    with reviewing(tmp_path / "p", data, {"data.task": "multi_label"}, labels=names) as page:

        def votes():
            """Each sentence's vote on each label."""
            model = page.learner.finished()[1].model
            records = model.predict([row["text"] for row in rows], unselected=True)
            return np.array([[*own["logits"].values()] for r in records for own in entries_of(r)])

        before = votes()
        for row in page.rows(4, answer="0"):
            page.decide(row, [1], answered=[1], evidence={"1": row["text"]["spans"][:1]})
        after = votes()
    assert np.delete(after, 1, axis=1) == pytest.approx(np.delete(before, 1, axis=1), abs=0.01)
    assert np.abs(after - before)[:, 1].max() > 0.1


def test_a_partly_answered_correction_keeps_the_rows_other_labels(tmp_path):
    labels = [["A"], ["B"], ["A", "B"], []]
    rows = [{"id": n, "text": SENTENCES[n % 4], "label": labels[n % 4]} for n in range(16)]
    data, fixes = tmp_path / "d.jsonl", tmp_path / "fixes.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with reviewing(tmp_path / "p", data) as page:
        page.api.label({"number": 0, "name": "Audit"})
        page.api.label({"name": "C"})
        page.decide(page.rows()[0], [2], answered=[2])
        fixes.write_bytes(exports.corrections(page.learner))
    keys = {"path": str(data), "corrections": str(fixes)}
    hier_select.train({"data": keys, "training": {"output_dir": tmp_path / "m"}})
    model = hier_select.load(tmp_path / "m")
    assert model.task.values == ["Audit", "B", "C"]
    assert model(SENTENCES[2])["label"] == ["Audit", "B"]


def test_a_tab_that_has_not_heard_of_a_deleted_label_is_refused(tmp_path):
    data = write_table(tmp_path / "d.csv", [{"text": "One."}])
    with reviewing(tmp_path / "p", data, labels=list("ABC")) as page:
        page.api.label({"number": 0, "remove": True})
        with pytest.raises(InputError, match="just been deleted"):
            page.api.decide({"number": 1, "answer": {"label": [1]}, "revision": 0, "removed": []})
        page.api.label({"name": "A"})
        assert page.names() == list("ABC")
