"""Scores the ranking of sentences against people's evidence, by label or by question."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.gold import spans_of
from ..data.marks import overlaps
from ..data.tasks import Task
from ..data.tasks.base import as_list
from ..runtime.results import Result
from ..runtime.text.normalise import Span

METRICS = ("evidence_precision_at_1", "evidence_recall_at_k", "evidence_map")
MOST_LISTED_QUESTIONS = 200
_RANDOM_ORDERS = 20


class Case(NamedTuple):
    """One label's or one question's evidence in one document."""

    name: str | None
    scores: np.ndarray
    gold: Sequence[Span]
    k: int  # The number of sentences that the model selects for it.
    quoted: np.ndarray | None = None  # A mask of them, if it is a label that the model predicted.


def ranking_figures(order: np.ndarray, found: np.ndarray, k: int) -> list[float]:
    """`METRICS` for sentences in this order. `found` is [gold spans, sentences] of overlaps."""
    hits = np.flatnonzero(found[:, order].any(axis=0))
    ranks = hits + 1
    recall = found[:, order[:k]].any(axis=1).mean()
    return [
        float(hits[0] == 0),
        float(recall),
        float((np.arange(1, len(ranks) + 1) / ranks).mean()),
    ]


def _means(rows: Sequence[list[float]]) -> dict[str, Any]:
    return dict(zip(METRICS, np.mean(rows, axis=0).tolist(), strict=True))


class EvidenceRanking:
    """Collects every case that has gold, whether or not the model predicted its label."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._random = np.random.default_rng(0)
        self._table = "evidence_by_label"
        self._quotes: list[np.ndarray] = []  # For each label found, whether each quote is gold.
        # For each method of ranking, and each label or question, the figures of each case.
        self._seen: dict[str, dict[str | None, list[list[float]]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def _cases(self, result: Result) -> Iterator[Case]:
        example, task = result.example, self.task
        labels = as_list(task.read([example.label], [example.id])[0]) if task.has_classes else []
        known = [task.numbering[str(label)] for label in labels if str(label) in task.numbering]
        counts = {label: int((own > 0).sum()) for label, own in result.by_label.items()}
        k = min(counts.values(), default=result.chosen.sum())

        def scores_for(numbers: list[int]) -> np.ndarray:
            by_label = result.label_scores
            return result.scores if by_label is None or not numbers else by_label[:, numbers].max(1)

        if example.document.query is not None:
            self._table = "evidence_by_question"
            yield Case(example.document.query, scores_for(known), example.gold or [], k)
        elif example.label_gold and task.several_labels:
            is_found = task.decide(result.logits[None])[0]
            for label in labels:
                own = [number for number in known if task.names[number] == str(label)]
                count = counts.get(own[0], k) if own else k
                quoted = (
                    result.by_label[own[0]] > 0 if own and is_found[own[0]] and counts else None
                )
                yield Case(
                    str(label), scores_for(own), spans_of(example.label_gold, label), count, quoted
                )
        else:
            name = str(labels[0]) if len(labels) == 1 else None
            yield Case(name, scores_for(known), example.gold or [], k)

    def add(self, results: Sequence[Result]) -> None:
        for result in filter(lambda result: result.example.gold, results):
            for name, scores, gold, k, quoted in self._cases(result):
                found = overlaps(result.encoded.spans, gold)
                found = found[found.any(axis=1)]  # A span of white space is in no sentence.
                if not found.size:
                    continue
                if quoted is not None:
                    self._quotes.append(found.any(axis=0)[quoted])
                orders = {
                    "model": [np.argsort(-scores, kind="stable")],
                    "first": [np.arange(len(scores))],
                    "random": [
                        self._random.permutation(len(scores)) for _ in range(_RANDOM_ORDERS)
                    ],
                }
                for method, drawn in orders.items():
                    figures = [ranking_figures(order, found, k) for order in drawn]
                    self._seen[method][name].append(np.mean(figures, axis=0).tolist())

    def result(self) -> dict[str, dict[str, Any]]:
        """The figures of the model and of each baseline. Empty if no row had gold."""
        result = {}
        for method, by_name in self._seen.items():
            cases = [case for named in by_name.values() for case in named]
            result[method] = _means(cases)
            if method == "model":
                result[method]["evidence_cases"] = len(cases)
            if method == "model" and self._quotes:
                result[method]["quoted_precision"] = float(np.concatenate(self._quotes).mean())
                result[method]["quoted_sentences"] = float(np.mean(list(map(len, self._quotes))))
            # If nearly every question is new, a table by question would be useless.
            is_list = len(by_name) <= min(MOST_LISTED_QUESTIONS, max(len(cases) / 2, 20))
            if is_list or self._table == "evidence_by_label":
                result[method][self._table] = {
                    name: {**_means(named), "cases": len(named)}
                    for name, named in by_name.items()
                    if name is not None
                }
        return result
