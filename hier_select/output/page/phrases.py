"""Each label's strongest phrases: runs of bold words in the evidence for that label."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from ...runtime.rationales import highlighted_words
from ..escaping import printable
from ..predictions import DocumentRow
from .cards import Card, Entry, PageLabels

TOP_PHRASES = 12
MAX_PHRASE_WORDS = 3
# A phrase is replaced by a longer one that contains it in this share of its rows.
MIN_OVERLAP = 0.8

Strengths = dict[int, float]  # a phrase's strength in each row that has it


def _phrases(text: str, entry: Entry) -> Iterator[tuple[str, float]]:
    """Yield each bold word and each run of them, with its strength."""
    words = highlighted_words(entry["words"])
    for first, opening in enumerate(words):
        strength, end = 0.0, opening["start"]
        for word in words[first : first + MAX_PHRASE_WORDS]:
            if text[end : word["start"]].strip():
                break
            strength += abs(word.get("vote", word["weight"]))  # In regression a word may lower it.
            end = word["end"]
            yield " ".join(text[opening["start"] : end].lower().split()), strength


def _contains(longer: str, part: str) -> bool:
    return longer != part and f" {part} " in f" {longer} "


def _without_repeats(ranked: list[str], found: dict[str, Strengths]) -> list[str]:
    """Drop a "jane" that is seldom seen outside "jane doe", and a "was bad" below "bad"."""
    kept: list[str] = []
    for phrase in ranked:
        enough = MIN_OVERLAP * len(found[phrase])
        is_part = any(_contains(other, phrase) and len(found[other]) >= enough for other in ranked)
        if not is_part and not any(_contains(phrase, stronger) for stronger in kept):
            kept.append(phrase)
    return kept


class Phrases:
    """Collects the phrases of a page's cards, and ranks them for each label."""

    def __init__(self, labels: PageLabels) -> None:
        self.labels = labels
        self.by_label: dict[int, dict[str, Strengths]] = defaultdict(lambda: defaultdict(dict))
        self.answers: list[list[Any]] = []  # for each row

    def add(self, record: DocumentRow, card: Card) -> None:
        row = len(self.answers)
        answer = card.answer or []
        self.answers.append(answer)
        entries = {entry["index"]: entry for entry in record["rationale"]}
        for group in card.groups:
            if group.label is not None:
                own = record["label_rationales"].get(self.labels.names[group.label], [])
                entries = {entry["index"]: entry for entry in own}
            for sentence in group.selected:
                if self.labels.numeric:
                    credited = [0]
                elif sentence.vote is None:  # The sentences were read together.
                    credited = answer
                else:
                    is_for = sentence.vote.stance == "for" and sentence.vote.label in answer
                    credited = [sentence.vote.label] if is_for else []
                for phrase, strength in _phrases(record.text, entries[sentence.index]):
                    for label in credited:
                        rows = self.by_label[label][phrase]
                        rows[row] = max(strength, rows.get(row, 0.0))

    def _sections(self) -> dict[str, dict[str, Strengths]]:
        """Return the phrases under each heading. Regression splits its rows at the median."""
        if not self.labels.numeric:
            return {
                self.labels.names[label]: self.by_label[label] for label in sorted(self.by_label)
            }
        if not self.answers:
            return {}
        middle = median(answer[0] for answer in self.answers)
        high: dict[str, Strengths] = defaultdict(dict)
        low: dict[str, Strengths] = defaultdict(dict)
        for phrase, rows in self.by_label[0].items():
            for row, strength in rows.items():
                half = high if self.answers[row][0] > middle else low
                half[phrase][row] = strength
        return {"Higher answers": high, "Lower answers": low}

    def strongest(self) -> list[dict[str, Any]]:
        sections = self._sections()
        everywhere: Counter[str] = Counter()
        for found in sections.values():
            everywhere.update({phrase: len(rows) for phrase, rows in found.items()})
        listed = []
        for heading, found in sections.items():
            # A phrase that is common under every label, such as "the", says little about this one.
            scores = {
                phrase: sum(rows.values()) * (len(rows) / everywhere[phrase]) ** 2
                for phrase, rows in found.items()
            }
            ranked = sorted(scores, key=scores.__getitem__, reverse=True)
            kept = _without_repeats(ranked[: 6 * TOP_PHRASES], found)[:TOP_PHRASES]
            phrases = [{"text": phrase, "rows": list(found[phrase])} for phrase in kept]
            if phrases:
                listed.append({"heading": printable(heading), "phrases": phrases})
        return listed
