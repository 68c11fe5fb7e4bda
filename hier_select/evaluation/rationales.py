"""Scores a model's rationales: their faithfulness, and their agreement with people's evidence.

Beside each measure are those of the first, the last, random and all sentences.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from ..data.gold import spans_of
from ..data.marks import overlaps
from ..data.source import Source
from ..data.tasks import Task
from ..data.tasks.base import as_list
from ..data.whitespace_tokens import WhitespaceTokens
from ..linear.solver import using_liblinear
from ..model import Model
from ..runtime.results import Result
from ..runtime.text.normalise import Span
from ..runtime.text.sentences import visible
from ..utils.errors import InputError
from .agreement import document_agreement, with_iou_f1

METRICS = ("evidence_precision_at_1", "evidence_recall_at_k", "evidence_map")
MOST_LISTED_QUESTIONS = 200
_RANDOM_ORDERS = 20
BASELINES = ("first", "last", "random", "all")


class _MarkedCase(NamedTuple):
    """One label's or one question's evidence in one document."""

    name: str | None
    scores: np.ndarray
    gold: Sequence[Span]
    k: int  # The number of sentences that the model selects for it.
    quoted: np.ndarray | None = None  # A mask of them, if it is a label that the model predicted.


def ranking_figures(order: np.ndarray, found: np.ndarray, k: int) -> list[float]:
    """The values of `METRICS` for sentences in this order.

    `found` is [gold spans, sentences], as `overlaps` gives it.
    """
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
    """Accumulates how well sentences are ranked, for each label or question that has gold."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._random = np.random.default_rng(0)
        self._table = "evidence_by_label"
        self._quotes: list[np.ndarray] = []  # For each label found, whether each quote is gold.
        # For each method of ranking, and each label or question, the figures of each case.
        self._seen: dict[str, dict[str | None, list[list[float]]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def _cases(self, result: Result) -> Iterator[_MarkedCase]:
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
            yield _MarkedCase(example.document.query, scores_for(known), example.gold or [], k)
        elif example.label_gold and task.several_labels:
            is_found = task.decide(result.logits[None])[0]
            for label in labels:
                own = [number for number in known if task.names[number] == str(label)]
                count = counts.get(own[0], k) if own else k
                quoted = (
                    result.by_label[own[0]] > 0 if own and is_found[own[0]] and counts else None
                )
                yield _MarkedCase(
                    str(label), scores_for(own), spans_of(example.label_gold, label), count, quoted
                )
        else:
            name = str(labels[0]) if len(labels) == 1 else None
            yield _MarkedCase(name, scores_for(known), example.gold or [], k)

    def add(self, results: Sequence[Result]) -> None:
        for result in filter(lambda result: result.example.gold, results):
            for name, scores, gold, k, quoted in self._cases(result):
                found = overlaps(result.encoded.spans, gold)
                found = found[found.any(axis=1)]  # A span of white space is in no sentence.
                if not found.size:
                    continue
                if quoted is not None:
                    self._quotes.append(np.asarray(found[:, quoted].any(axis=0)))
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


def independent_classifier(task: Task, source: Source) -> Pipeline:
    """A linear SVM over TF-IDF of words and word pairs, trained on the train split's full texts."""
    if "train" not in source.splits or task.several_labels or not task.has_classes:
        raise InputError("The independent check needs a train split, and one class a document.")
    rows = list(source.examples("train", labelled=True))
    texts = [row.document.text for row in rows]
    labels = task.read([row.label for row in rows], [row.id for row in rows])
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    classifier = make_pipeline(vectorizer, LinearSVC(random_state=0))
    with using_liblinear():
        return classifier.fit([visible(text) for text in texts], [str(label) for label in labels])


class _RationaleCase(NamedTuple):
    """A rationale to test: a document's or, with per-label selection, one label's."""

    result: Result
    mask: np.ndarray
    label: int | None = None


class RationaleScores:
    """Accumulates the measures of rationales a batch at a time, without keeping the documents."""

    def __init__(
        self,
        explainer: Model,
        independent: Pipeline | None = None,
        baselines: Sequence[str] = BASELINES,
    ) -> None:
        self.explainer = explainer
        self.task = explainer.task
        self.independent = independent
        self._evidence = EvidenceRanking(self.task)
        self._random = np.random.default_rng(0)
        self._seen: dict[str, dict[str, list[float]]] = {
            method: defaultdict(list) for method in ("model", *baselines)
        }

    def _choice(self, method: str, result: Result) -> tuple[np.ndarray, np.ndarray]:
        """A method's selection and scores. A baseline takes as many sentences as the model."""
        count, chosen = len(result.chosen), result.chosen
        if result.near_misses:  # Their sentences are no evidence for the answer.
            chosen = np.any(list(result.answer_weights.values()), axis=0)
        if method == "model":
            return chosen, result.scores
        if method == "all":
            return np.ones(count, dtype=bool), np.zeros(count)
        order = self._random.permutation(count) if method == "random" else np.arange(count)
        order = order[::-1] if method == "last" else order
        return order < chosen.sum(), -order.astype(float)

    def _true_name(self, result: Result) -> str:
        return str(self.task.read([result.example.label], [result.example.id])[0])

    def _faithfulness(self, method: str, cases: Sequence[_RationaleCase]) -> None:
        """Gives the model each rationale alone, and then the document without it."""
        task, seen, logits_given = self.task, self._seen[method], self.explainer.logits_given
        whole = np.stack([case.result.logits for case in cases])
        alone, examples = whole, [case.result.example for case in cases]
        if method != "all":
            rationales = [case.result.sentences(case.mask) for case in cases]
            alone = logits_given(rationales, examples, self.explainer.give_back_k)
        others = [case.result.sentences(~case.mask) for case in cases]
        without = logits_given(others, examples, self.explainer.top_k)
        full, kept, rest = map(task.probabilities, (whole, alone, without))
        if not task.has_classes:
            seen["sufficiency"] += np.abs(full - kept)[:, 0].tolist()
            seen["comprehensiveness"] += np.abs(full - rest)[:, 0].tolist()
            return
        before, after = task.marks(task.decide(whole)), task.marks(task.decide(alone))
        cuts = np.broadcast_to(task.thresholds or 0.5, len(task.values))
        for i, (result, _, label) in enumerate(cases):
            if label is None:
                labels = np.flatnonzero(before[i]).tolist() or [whole[i].argmax()]
                changed = (before[i] != after[i]).any()
            else:
                labels = [label]
                changed = (full[i, label] >= cuts[label]) != (kept[i, label] >= cuts[label])
            seen["sufficiency"].append((full[i] - kept[i])[labels].mean())
            seen["comprehensiveness"].append((full[i] - rest[i])[labels].mean())
            seen["answers_changed"].append(changed)
            if not task.several_labels:
                answer = task.names[after[i].argmax()]
                seen["rationale_accuracy"].append(answer == self._true_name(result))

    def _independent_check(self, method: str, cases: Sequence[_RationaleCase]) -> None:
        assert self.independent is not None
        texts = [visible("\n".join(case.result.sentences(case.mask))) for case in cases]
        for (result, _, _), guess in zip(cases, self.independent.predict(texts), strict=True):
            ours = self.task.names[result.logits.argmax()]
            self._seen[method]["independent_accuracy"].append(guess == self._true_name(result))
            self._seen[method]["independent_agreement"].append(guess == ours)

    def add(self, results: Sequence[Result]) -> None:
        self._evidence.add(results)
        escapes = self.explainer.encoder.options.backslash_escapes
        tokens = [WhitespaceTokens(visible(result.encoded.text, escapes)) for result in results]
        for method, seen in self._seen.items():
            cases = []
            for result, words in zip(results, tokens, strict=True):
                mask, scores = self._choice(method, result)
                spans, gold = result.encoded.spans, result.example.gold
                seen["sentences_selected"].append(mask.sum())
                if spans:
                    seen["share_selected"].append(
                        words.token_values(words.ranges(spans)[mask]).mean()
                    )
                if gold:
                    for name, value in document_agreement(words, spans, mask, scores, gold).items():
                        seen[name].append(value)
                if method == "model" and result.by_label:
                    cases += [
                        _RationaleCase(result, w > 0, label)
                        for label, w in result.answer_weights.items()
                    ]
                else:
                    cases.append(_RationaleCase(result, mask))
            self._faithfulness(method, cases)
            if self.independent:
                self._independent_check(method, cases)

    def result(self) -> dict[str, Any]:
        means: dict[str, dict[str, Any]] = {
            method: with_iou_f1({name: float(np.mean(values)) for name, values in seen.items()})
            for method, seen in self._seen.items()
        }
        for name in ("auprc", "average_precision"):
            means.get("all", {}).pop(name, None)  # Selecting everything gives no ranking.
        for method, figures in self._evidence.result().items():
            means.setdefault(method, {}).update(figures)
        with_gold = len(self._seen["model"].get("token_f1", []))
        return {**means.pop("model"), "rows_with_gold": with_gold, "baselines": means}
