"""Scores a model's rationales, beside first, last, random and all sentences."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from ..data.source import Source
from ..data.tasks import Task
from ..data.whitespace_tokens import Tokens
from ..errors import InputError
from ..linear.solver import using_liblinear
from ..model import Model
from ..runtime.results import Result
from ..runtime.text.sentences import visible
from .agreement import document_agreement, with_iou_f1
from .evidence import EvidenceRanking

BASELINES = ("first", "last", "random", "all")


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


class Case(NamedTuple):
    """A rationale to test: a document's or, with per-label selection, one label's."""

    result: Result
    mask: np.ndarray
    label: int | None = None


class RationaleScores:
    """Accumulates the measures a batch at a time, without keeping the documents."""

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
        """A mask and scores. A baseline takes as many sentences as the model did."""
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

    def _faithfulness(self, method: str, cases: Sequence[Case]) -> None:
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

    def _independent_check(self, method: str, cases: Sequence[Case]) -> None:
        assert self.independent is not None
        texts = [visible("\n".join(case.result.sentences(case.mask))) for case in cases]
        for (result, _, _), guess in zip(cases, self.independent.predict(texts), strict=True):
            ours = self.task.names[result.logits.argmax()]
            self._seen[method]["independent_accuracy"].append(guess == self._true_name(result))
            self._seen[method]["independent_agreement"].append(guess == ours)

    def add(self, results: Sequence[Result]) -> None:
        self._evidence.add(results)
        escapes = self.explainer.encoder.options.backslash_escapes
        tokens = [Tokens(visible(result.encoded.text, escapes)) for result in results]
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
                        Case(result, w > 0, label) for label, w in result.answer_weights.items()
                    ]
                else:
                    cases.append(Case(result, mask))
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
