"""Scores a document's candidates for each field, and gives a record's `fields`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from ..errors import InputError, listing, unknown
from ..examples import Example
from ..ragged import sigmoid
from ..text.options import TextOptions
from .base import FieldType, Mention, Value, fold, readable
from .cells import SET_THE_ORDER, read_column, type_of
from .dates import is_ambiguous
from .features import GENERAL, Candidates, Passage, candidates_of
from .spec import FieldSpec

# F1 is highest if a value is given whenever its chance of being right passes about half of F1.
GIVEN_FROM = 0.35
_IN_WORD = r"[^\W\u2e80-\ud7ff]"  # Chinese, Japanese and Korean words are not set apart.


class FieldValue(TypedDict):
    """One value in a record's `fields`. `text` is `document[start:end]`."""

    value: str
    text: str
    start: int
    end: int
    score: float
    sentence: str
    page: NotRequired[int]


class Reading(NamedTuple):
    """What was read from one document."""

    fields: dict[str, list[FieldValue]]
    warning: str | None = None
    abstained: bool = False  # A value was left out, since it scored below `min_score`.


def log_sums(logits: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The log of each group's sum of exp(logits). An empty group has -inf."""
    tops = np.full(count, -np.inf)
    np.maximum.at(tops, groups, logits)
    sums = np.bincount(groups, np.exp(logits - tops[groups]), count)
    return tops + np.log(sums, out=np.zeros(count), where=sums > 0)


@dataclass(frozen=True)
class FieldScorer:
    """A linear scorer of one field's mentions. The mentions of one value add up."""

    spec: FieldSpec
    general: np.ndarray  # The weights of `GENERAL`.
    keys: np.ndarray  # The sorted hashes of the other features,
    weights: np.ndarray  # and their weights.
    slope: float = 1.0  # With `shift`, it calibrates a value's logit.
    shift: float = 0.0
    day_first: bool | None = None  # The order of 04/05/2022, if the filled rows settled it.
    rows: int = 0  # The filled rows that it learnt from.

    def mention_logits(self, candidates: Candidates) -> np.ndarray:
        logits = candidates.general @ self.general.astype(np.float64)
        if len(self.keys):
            columns = self.keys.searchsorted(candidates.keys).clip(max=len(self.keys) - 1)
            votes = self.weights[columns] * (self.keys[columns] == candidates.keys)
            logits += np.bincount(candidates.owners, votes * candidates.amounts, len(logits))
        return logits

    def probabilities(self, candidates: Candidates, logits: np.ndarray) -> np.ndarray:
        """Each value's probability, from its mentions' logits."""
        values = candidates.values
        totals = self.slope * log_sums(logits, values, values.max(initial=-1) + 1) + self.shift
        if self.spec.several:
            return sigmoid(totals)
        # A single value competes with the others and with none, whose logit is 0.
        return np.exp(totals - np.logaddexp.reduce(totals, initial=0))

    def ranked(self, candidates: Candidates, logits: np.ndarray) -> list[tuple[Mention, float]]:
        """Each value's best mention and its probability, best first."""
        values, scores = candidates.values, self.probabilities(candidates, logits)
        by_logit = np.argsort(-logits, kind="stable")
        best = by_logit[np.unique(values[by_logit], return_index=True)[1]]
        order = np.argsort(-scores, kind="stable").tolist()
        return [(candidates.mentions[best[value]], float(scores[value])) for value in order]

    def chosen(self, ranked: list[tuple[Mention, float]]) -> list[tuple[Mention, float]]:
        """The values to give. Of two readings of one name, only the likelier is given."""
        kept: list[tuple[Mention, float]] = []
        covered: set[int] = set()
        short_names: set[str] = set()  # Such as "acme", which may be short for "acme foods ltd".
        beginnings: set[str] = set()
        for mention, score in ranked if self.spec.several else ranked[:1]:
            if score < GIVEN_FROM:
                break
            words = fold(mention.value.text).split() if self.spec.type == "name" else []
            own = {" ".join(words[:count]) for count in range(1, len(words) + 1)}
            short = {" ".join(words)} if words and "legal form" not in mention.traits else set()
            span = range(mention.start, mention.end)
            if covered.isdisjoint(span) and not (own & short_names or short & beginnings):
                kept.append((mention, score))
                covered.update(span)
                short_names |= short
                beginnings |= own
        return kept


def field_value(example: Example, passage: Passage, mention: Mention, score: float) -> FieldValue:
    start, end, text = mention.start, mention.end, passage.text
    sentence = text[slice(*passage.sentence_around(start, end))]
    value = FieldValue(
        value=mention.value.text,
        text=text[start:end],
        start=start,
        end=end,
        score=round(score, 4),
        sentence=sentence,
    )
    if example.file and (page := example.file.page_of(start)):
        value["page"] = page
    return value


def locate(spec: FieldSpec, typed: str, text: str, language: str = "en") -> Mention | None:
    """The first place where `text` states the value that was `typed`, in any spelling."""
    mapped = readable(text)
    # An unsettled 04/05/2022 in the text is matched in either order.
    for order in (None, True, False) if spec.type == "date" else (None,):
        kind = type_of(spec, language, order)
        cell = kind.value_of(typed)
        for mention in kind.find(mapped.text):
            if kind.matches(cell, mention.value):
                return Mention(*mapped.original_span(mention.start, mention.end), mention.value)
    if spec.type in ("name", "place") and fold(typed):  # Any whole words may be a name.
        words = r"\s+".join(map(re.escape, readable(typed).text.split()))
        if match := re.search(rf"(?<!{_IN_WORD}){words}(?!{_IN_WORD})", mapped.text):
            return Mention(*mapped.original_span(*match.span()), cell)
    return None


class FieldReader:
    """Reads a model's fields from documents. It needs no tokenizer, and is thread-safe."""

    def __init__(self, scorers: Sequence[FieldScorer], options: TextOptions) -> None:
        self.scorers = {scorer.spec.name: scorer for scorer in scorers}
        self.options = options

    @property
    def specs(self) -> list[FieldSpec]:
        return [scorer.spec for scorer in self.scorers.values()]

    def _scorer(self, name: str) -> FieldScorer:
        if name not in self.scorers:
            raise unknown("field", name, self.scorers)
        return self.scorers[name]

    def type_of(self, name: str) -> FieldType:
        scorer = self._scorer(name)
        return type_of(scorer.spec, self.options.language, scorer.day_first)

    def read_column(self, name: str, cells: Sequence[Sequence[str]]) -> list[list[Value]]:
        """Normalise the typed cells of a field."""
        scorer = self._scorer(name)
        return read_column(scorer.spec, cells, self.options.language, scorer.day_first)

    def _ranked(self, passage: Passage, name: str) -> list[tuple[Mention, float]]:
        scorer = self._scorer(name)
        candidates = candidates_of(passage, scorer.spec, self.type_of(name))
        return scorer.ranked(candidates, scorer.mention_logits(candidates))

    def candidates(self, example: Example, name: str, most: int = 10) -> list[FieldValue]:
        """A field's likeliest values in a document, whether or not they would be given."""
        passage = Passage(example.document, self.options)
        return [field_value(example, passage, *pair) for pair in self._ranked(passage, name)[:most]]

    def value_at(self, example: Example, name: str, start: int, end: int) -> FieldValue:
        """The value of a span that a person chose. One that is not of the type stays as it is."""
        passage = Passage(example.document, self.options)
        if not 0 <= start < end <= len(passage.text) or passage.text[start:end].isspace():
            raise InputError(f"There is no text from {start} to {end} in row {example.id}.")
        value = self.type_of(name).value_of(passage.text[start:end])
        return field_value(example, passage, Mention(start, end, value), 1.0)

    def _read(self, example: Example, min_score: float) -> Reading:
        passage = Passage(example.document, self.options)
        fields, unsure, warnings = {}, [], []
        for name, scorer in self.scorers.items():
            chosen = scorer.chosen(self._ranked(passage, name))
            values = [field_value(example, passage, *pair) for pair in chosen]
            fields[name] = [value for value in values if value["score"] >= min_score]
            if len(fields[name]) < len(values):
                unsure.append(name)
            if scorer.spec.type == "date":
                warnings += [
                    f"{name} is given as it is written, since {value['value']} may have the day or "
                    f"the month first. {SET_THE_ORDER}"
                    for value in fields[name]
                    if is_ambiguous(value["value"])
                ]
        if unsure:
            warnings.append(f"A value below min_score was left out of: {listing(unsure)}.")
        return Reading(fields, " ".join(warnings) or None, bool(unsure))

    def read(self, examples: Sequence[Example], min_score: float | None = None) -> list[Reading]:
        """Each document's values. Those that score below `min_score` are left out."""
        return [self._read(example, min_score or 0.0) for example in examples]

    def to_dict(self) -> dict[str, Any]:
        """What is saved as JSON. With `arrays`, it is the whole reader."""
        numbers = ("slope", "shift", "day_first", "rows")
        return {
            "scorers": [  # A list keeps its order in a file whose keys are sorted.
                {key: getattr(scorer, key) for key in numbers}
                | {"spec": asdict(scorer.spec)}
                | {"general": dict(zip(GENERAL, scorer.general.tolist(), strict=True))}
                for scorer in self.scorers.values()
            ],
            "text_options": asdict(self.options),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """What is saved as safetensors."""
        return {
            f"{number}.{key}": getattr(scorer, key)
            for number, scorer in enumerate(self.scorers.values())
            for key in ("keys", "weights")
        }

    @classmethod
    def from_saved(
        cls, saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "FieldReader":
        scorers = []
        for number, own in enumerate(map(dict, saved["scorers"])):
            spec, weights = FieldSpec(**own.pop("spec")), own.pop("general")
            general = np.array([weights.get(name, 0.0) for name in GENERAL])
            scorer = FieldScorer(
                spec, general, arrays[f"{number}.keys"], arrays[f"{number}.weights"]
            )
            scorers.append(replace(scorer, **own))
        return cls(scorers, TextOptions.from_dict(saved["text_options"]))
