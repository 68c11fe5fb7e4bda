"""What a model remembers of its training rows, to recognise them and documents unlike them.

Neither summary holds any text. One is a Bloom filter of the labelled rows. The other has the mean
of their words, hashed into a few hundred buckets that each stand for thousands of words.
"""

import hashlib
import heapq
import logging
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from math import log, sqrt
from typing import Any, Protocol
from zlib import crc32

import numpy as np

from ..runtime.examples import Example

logger = logging.getLogger(__name__)

Summary = dict[str, Any]  # What config.json has under `training_rows`.

# One text in 250 matches by chance, so the filter cannot single out a text among many guesses.
_BITS_PER_ROW, _MAX_FILTER_BYTES = 11.5, 250_000
_CHANCE = 1e-3  # More matches than this explains are training rows.

_BUCKETS, _FIRST_CHARACTERS = 512, 3000
_TRAINING_SAMPLE, _PREDICTION_SAMPLE = 2000, 200
_FEWEST_TRAINING_ROWS, _FEWEST_PREDICTED = 50, 10
# Documents are unlike the training rows if the squared distance between the two means is this
# share of the rows' variance, and is also this many standard errors.
_LARGE_SHIFT, _SURE_SHIFT = 0.03, 4.0

_SAME_LETTERS = bytes(ord(chr(n).lower()) if n < 128 else n for n in range(256))
_WORD_LETTERS = bytes(n if n > 127 or chr(n).isalpha() else 32 for n in _SAME_LETTERS)
_SPACES = b" \t\r\n\f\v"

UNLIKE = (
    "These documents are unlike the model's training rows, so its measured accuracy and any "
    "certified threshold do not hold for them. Label a random sample of them, and run evaluate."
)


class Remembers(Protocol):
    """The config of a model. One that was saved without the summaries has None."""

    training_rows: Summary | None


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def _digest(example: Example) -> bytes:
    """A hash that is the same for texts that differ only in spaces, line ends or ASCII case."""
    text = _bytes(example.document.text).translate(_SAME_LETTERS, _SPACES)
    return hashlib.blake2b(text, digest_size=8).digest()


def _bit_places(digests: Sequence[bytes], bits: int, hashes: int) -> np.ndarray:
    """The bits [rows, hashes] that stand for each row, by double hashing."""
    first, step = np.frombuffer(b"".join(digests), "<u4").reshape(-1, 2).astype(np.int64).T
    places = np.arange(hashes)
    return (first[:, None] + step[:, None] * places + places**3) % bits


def _bloom_filter(digests: Sequence[bytes]) -> Summary:
    bits = np.zeros(8 * min(int(len(digests) * _BITS_PER_ROW / 8) + 8, _MAX_FILTER_BYTES), bool)
    hashes = min(max(round(log(2) * len(bits) / len(digests)), 1), 8)
    bits[_bit_places(digests, len(bits), hashes)] = True
    return {"hashes": hashes, "bits": b64encode(np.packbits(bits).tobytes()).decode()}


class _Sample:
    """The beginnings of some distinct texts. Which ones does not depend on their order."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._texts: dict[int, bytes] = {}

    def _trim(self) -> None:
        self._texts = dict(heapq.nsmallest(self._size, self._texts.items()))

    def add(self, example: Example) -> None:
        if text := _bytes(example.document.text[:_FIRST_CHARACTERS]).strip():
            self._texts[crc32(text)] = text
        if len(self._texts) > 4 * self._size:
            self._trim()

    def vectors(self) -> np.ndarray:
        """For each text, the buckets of its distinct words, as a unit vector."""
        self._trim()
        vectors = np.zeros((len(self._texts), _BUCKETS))
        for vector, text in zip(vectors, self._texts.values(), strict=True):
            words = set(text.translate(_WORD_LETTERS).split())
            hashes = np.fromiter(map(crc32, words), np.int64, len(words))
            signs = np.where(hashes >> 31, 1.0, -1.0)  # Words that share a bucket then cancel out.
            vector += np.bincount(hashes % _BUCKETS, signs, _BUCKETS) / sqrt(len(words) or 1)
        return vectors


def _word_profile(vectors: np.ndarray) -> Summary:
    rows, mean = len(vectors), vectors.mean(0)
    centred = vectors - mean
    squares = np.square(centred).sum(1)
    between_rows = np.square(centred.T @ centred).sum() - np.square(squares).sum()
    return {
        "rows": rows,
        "mean": b64encode(mean.astype("<f2").tobytes()).decode(),
        "variance": round(float(squares.sum() / (rows - 1)), 6),
        # The deviation of the inner product of two rows.
        "pair_deviation": round(sqrt(max(between_rows, 0) / (rows * (rows - 1))), 6),
    }


def summarise(
    labelled: Iterable[Example], unlabelled: Iterable[Example] = (), parent: Summary | None = None
) -> Summary:
    """A new model's `training_rows`. It includes those of the `parent` that it started from."""
    digests, sample = set(), _Sample(_TRAINING_SAMPLE)
    for example in labelled:
        digests.add(_digest(example))
        sample.add(example)
    for example in unlabelled:
        sample.add(example)
    summary = {key: list((parent or {}).get(key, [])) for key in ("filters", "words")}
    if digests:
        summary["filters"].append(_bloom_filter(list(digests)))
    if len(vectors := sample.vectors()) >= _FEWEST_TRAINING_ROWS:
        summary["words"].append(_word_profile(vectors))
    return summary


def _binomial_tail(least: int, trials: int, chance: float) -> float:
    """The probability of `least` successes or more. Prediction starts sooner without scipy's."""
    chance = min(max(chance, 1e-300), 1 - 1e-12)
    log_factorials = np.log(np.arange(trials + 1).clip(min=1)).cumsum()
    hits = np.arange(least, trials + 1)
    ways = log_factorials[trials] - log_factorials[hits] - log_factorials[trials - hits]
    return float(np.exp(ways + hits * log(chance) + (trials - hits) * log(1 - chance)).sum())


class Overlap:
    """Finds a model's labelled training rows among the examples that are added to it."""

    def __init__(self, config: Remembers) -> None:
        self._filters = (config.training_rows or {}).get("filters", [])
        self._digests: list[bytes] = []

    def add(self, examples: Iterable[Example]) -> None:
        self._digests += (_digest(own) if self._filters else bytes(8) for own in examples)

    def _matches(self) -> tuple[np.ndarray, float]:
        """Which rows the filters match, and the chance that they match a new row."""
        matches, no_false_match = np.zeros(len(self._digests), bool), 1.0
        for own in self._filters:
            bits = np.unpackbits(np.frombuffer(b64decode(own["bits"]), np.uint8))
            matches |= bits[_bit_places(self._digests, len(bits), own["hashes"])].all(1)
            no_false_match *= 1 - bits.mean() ** own["hashes"]
        return matches, 1 - no_false_match

    def mask(self) -> np.ndarray:
        """True for each training row. Matches that are few enough to be chance count as none."""
        matches, chance = self._matches()
        distinct = dict(zip(self._digests, matches.tolist(), strict=True))
        found, rows = sum(distinct.values()), len(distinct)
        is_chance = not found or _binomial_tail(found, rows, chance) > _CHANCE
        return np.zeros_like(matches) if is_chance else matches

    def count(self) -> int:
        """An estimate of the number of training rows, which allows for the false matches."""
        mask, chance = self.mask(), self._matches()[1]
        return round((mask.sum() - chance * len(mask)) / (1 - chance)) if mask.any() else 0

    def warning(self, subject: str = "The model") -> str | None:
        """A warning for any figure from these rows, if some are training rows."""
        if not (count := self.count()):
            return None
        rows = len(self._digests)
        return (
            f"{subject} was trained on {'all' if count == rows else f'about {count:,}'} of these "
            f"{rows:,} rows. It does better on those than it will on new rows."
        )


class Drift:
    """Tells whether the examples that pass through `watch` are unlike a model's training rows."""

    def __init__(self, config: Remembers) -> None:
        self._profiles = (config.training_rows or {}).get("words", [])
        self._sample = _Sample(_PREDICTION_SAMPLE)

    def watch(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            self._sample.add(example)
            yield example

    def shifts(self) -> list[tuple[float, float]]:
        """For each fit of the model, the size of the shift from its rows, and how sure that is."""
        vectors = self._sample.vectors() if self._profiles else ()
        if (rows := len(vectors)) < _FEWEST_PREDICTED:
            return []
        shifts = []
        for own in self._profiles:
            centred = vectors - np.frombuffer(b64decode(own["mean"]), "<f2").astype(float)
            # The mean inner product of two different rows estimates the squared distance.
            pairs = np.square(centred.sum(0)).sum() - np.square(centred).sum()
            distance = pairs / (rows * (rows - 1)) - own["variance"] / own["rows"]
            error = sqrt(2) * own["pair_deviation"] * (1 / (rows - 1) + 1 / own["rows"])
            shifts.append((distance / (own["variance"] or 1), distance / (error or 1)))
        return shifts

    def is_unlike(self) -> bool:
        shifts = self.shifts()
        return bool(shifts) and all(a >= _LARGE_SHIFT and b >= _SURE_SHIFT for a, b in shifts)

    def report(self) -> None:
        if self.is_unlike():
            logger.warning(UNLIKE)
