"""Scores a model's rationales, beside first, last, random and all sentences."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from ..documents.corpus import Example
from ..documents.inference import logits_of
from ..documents.sentences import visible
from .agreement import Tokens, document_agreement, with_iou_f1
from .records import Explainer, Reading

BASELINES = ("first", "last", "random", "all")


def independent_classifier(rows: Sequence[Example]) -> Any:
    """TF-IDF of words and word pairs under a linear SVM, trained on full texts."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    texts = [visible(row.document.text) for row in rows]
    return make_pipeline(vectorizer, LinearSVC(random_state=0)).fit(
        texts, [str(row.label) for row in rows]
    )


def _sentences(reading: Reading, mask: np.ndarray) -> list[str]:
    return [reading.encoded.text[slice(*reading.encoded.spans[i])] for i in np.flatnonzero(mask)]


class Scoreboard:
    """Takes readings a batch at a time, and keeps only numbers."""

    def __init__(
        self, explainer: Explainer, independent: Any = None, baselines: Sequence[str] = BASELINES
    ) -> None:
        self.explainer, self.labels, self.independent = explainer, explainer.labels, independent
        self._random = np.random.default_rng(0)
        self._seen: dict[str, dict[str, list[float]]] = {
            way: defaultdict(list) for way in ("model", *baselines)
        }

    def _choice(self, way: str, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """A mask and scores. A baseline takes as many sentences as the model did."""
        count = len(reading.chosen)
        if way == "model":
            return reading.chosen, reading.scores
        if way == "all":
            return np.ones(count, dtype=bool), np.zeros(count)
        order = self._random.permutation(count) if way == "random" else np.arange(count)
        order = order[::-1] if way == "last" else order
        return order < reading.chosen.sum(), -order.astype(float)

    def _logits(self, documents: list[list[str]], top_k: float | str | None) -> np.ndarray:
        return logits_of(
            self.explainer.model, self.explainer.tokenizer.encode_documents(documents), top_k
        )

    def _faithfulness(
        self, way: str, readings: Sequence[Reading], masks: Sequence[np.ndarray]
    ) -> None:
        """One case for each document or, with per-label selection, for each predicted label."""
        cases: list[tuple[Reading, np.ndarray, int | None]] = []
        for reading, mask in zip(readings, masks, strict=True):
            own = [(reading, weights > 0, label) for label, weights in reading.by_label.items()]
            cases += own if own and way == "model" else [(reading, mask, None)]
        whole = np.stack([reading.logits for reading, _, _ in cases])
        alone = (
            whole if way == "all" else self._logits([_sentences(r, m) for r, m, _ in cases], "all")
        )
        without = self._logits([_sentences(r, ~m) for r, m, _ in cases], self.explainer.top_k)
        full, kept, rest = map(self.labels.probabilities, (whole, alone, without))
        seen = self._seen[way]
        if self.labels.task == "regression":
            seen["sufficiency"] += np.abs(full - kept)[:, 0].tolist()
            seen["comprehensiveness"] += np.abs(full - rest)[:, 0].tolist()
            return
        before, after = self.labels.decide(whole), self.labels.decide(alone)
        cuts = np.broadcast_to(self.labels.thresholds or 0.5, len(self.labels.values))
        for i, (reading, _, label) in enumerate(cases):
            predicted = np.flatnonzero(before[i]).tolist() if before.ndim == 2 else []
            classes = [label] if label is not None else predicted or [whole[i].argmax()]
            seen["sufficiency"].append((full[i] - kept[i])[classes].mean())
            seen["comprehensiveness"].append((full[i] - rest[i])[classes].mean())
            if label is None:
                seen["answers_changed"].append(float(np.any(before[i] != after[i])))
            else:
                seen["answers_changed"].append(
                    (full[i, label] >= cuts[label]) != (kept[i, label] >= cuts[label])
                )
            if before.ndim == 1:
                seen["rationale_accuracy"].append(
                    self.explainer.names[after[i]] == str(reading.example.label)
                )

    def _second_opinion(
        self, way: str, readings: Sequence[Reading], masks: Sequence[np.ndarray]
    ) -> None:
        texts = [
            visible("\n".join(_sentences(*pair))) for pair in zip(readings, masks, strict=True)
        ]
        for reading, guess in zip(readings, self.independent.predict(texts), strict=True):
            self._seen[way]["independent_accuracy"].append(guess == str(reading.example.label))
            self._seen[way]["independent_agreement"].append(
                guess == self.explainer.names[reading.logits.argmax()]
            )

    def add(self, readings: Sequence[Reading]) -> None:
        tokens = [Tokens(reading.encoded.visible) for reading in readings]
        for way, seen in self._seen.items():
            masks, scores = zip(*(self._choice(way, reading) for reading in readings), strict=True)
            for reading, words, mask, score in zip(readings, tokens, masks, scores, strict=True):
                spans = reading.encoded.spans
                seen["sentences_selected"].append(mask.sum())
                if spans:
                    seen["share_selected"].append(words.paint(words.ranges(spans)[mask]).mean())
                if reading.example.gold:
                    for name, value in document_agreement(
                        words, spans, mask, score, reading.example.gold
                    ).items():
                        seen[name].append(value)
            self._faithfulness(way, readings, masks)
            if self.independent:
                self._second_opinion(way, readings, masks)

    def result(self) -> dict[str, Any]:
        means = {
            way: with_iou_f1({name: float(np.mean(values)) for name, values in seen.items()})
            for way, seen in self._seen.items()
        }
        for name in ("auprc", "average_precision"):
            means.get("all", {}).pop(name, None)  # Taking everything ranks nothing.
        with_gold = len(self._seen["model"].get("token_f1", []))
        return {**means.pop("model"), "rows_with_gold": with_gold, "baselines": means}
