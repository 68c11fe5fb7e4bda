"""A fast form of the word tokenizer, which works on whole arrays of characters.

words.py defines the rules, and a test checks that both forms give the same tokens and offsets.
"""

from collections.abc import Callable

import numpy as np
from tokenizers import Tokenizer, models

from ..ngrams import MISSING, MULTIPLIER, KeyIndex
from .words import LETTER, OWN_WORD, word_backend

# A character's code is its lower-cased ASCII form or, if it has none, one of these.
_OTHER_LETTER, _SIGN, _MARK = 128, 129, 130  # A sign, such as a Chinese one, is a whole word.
_SPACE, _APOSTROPHE = b" '"
_ENDINGS = (b"s", b"re", b"ve", b"ll", b"d", b"m")
_KEY_BYTES = 16  # The codes of a token up to this long fill two int64s, which make its key.
_KEY_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_NOT_ASCII = np.uint64(0x8080808080808080)
_CACHED_SPELLINGS = 200_000


class CharacterCodes:
    """Maps a text's characters to codes from 1 to 255, and caches what `code_of` returns."""

    def __init__(self, code_of: Callable[[str], int]) -> None:
        self.code_of = code_of
        self.table = np.zeros(0x110000, np.uint8)

    def __call__(self, text: str) -> np.ndarray:
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        codes = self.table.take(points)
        if codes.all():
            return codes
        for point in set(points[codes == 0].tolist()):
            self.table[point] = self.code_of(chr(point))
        return self.table.take(points)


def _is_within(codes: np.ndarray, first: str, last: str) -> np.ndarray:
    return (codes >= ord(first)) & (codes <= ord(last))


def _token_spans(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tokens' starts and ends. `codes` ends with a few spaces."""
    is_non_az_letter = _is_within(codes, "0", "9") | (codes == ord("_")) | (codes == _OTHER_LETTER)
    is_letter = _is_within(codes, "a", "z") | is_non_az_letter
    continues = np.append(False, is_letter[1:] & is_letter[:-1])  # It extends the last token.
    apostrophes = np.flatnonzero(codes == _APOSTROPHE)

    def followed_by(ending: bytes) -> np.ndarray:
        """The apostrophes that are followed by `ending`, and then by the end of the word."""
        places = apostrophes
        for distance, code in enumerate(ending, 1):
            places = places[codes[places + distance] == code]
        after = places + len(ending) + 1
        return places[~is_letter[after] & (codes[after] != _SIGN)]

    # "n't" is split off only if the word has nothing but the letters a to z.
    negations = followed_by(b"t")
    negations = negations[codes[negations - 1] == ord("n")]
    if len(negations):
        word_starts = np.flatnonzero(is_letter & ~continues)
        starts = word_starts[word_starts.searchsorted(negations) - 1]
        non_az_letters = np.flatnonzero(is_non_az_letter)
        negations = negations[
            non_az_letters.searchsorted(starts) == non_az_letters.searchsorted(negations)
        ]
        continues[negations - 1] = False
        continues[negations] = continues[negations + 1] = True
    for ending in _ENDINGS if len(apostrophes) else ():
        continues[followed_by(ending) + 1] = True

    in_token = codes != _SPACE
    return np.flatnonzero(in_token & ~continues), np.flatnonzero(in_token[:-1] & ~continues[1:]) + 1


def _keys(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each token, from its first eight codes and its next eight."""
    return (heads + tails * MULTIPLIER).view(np.int64)


def is_word_backend(backend: Tokenizer) -> bool:
    """Whether it follows `word_backend`'s rules, and has no added tokens but special ones."""

    def rules(tokenizer: Tokenizer) -> list[object]:
        parts = (tokenizer.normalizer, tokenizer.pre_tokenizer)
        return [part and part.__getstate__() for part in parts]

    added = backend.get_added_tokens_decoder().values()
    return (
        isinstance(backend.model, models.WordLevel)
        and all(token.special and backend.encode_special_tokens for token in added)
        and any(rules(backend) == rules(word_backend([], every)) for every in (False, True))
    )


class WordScanner:
    """Tokenises as a backend that passes `is_word_backend` does. It is thread-safe."""

    def __init__(self, backend: Tokenizer, vocabulary: dict[str, int], unknown_id: int) -> None:
        self.backend, self.unknown_id = backend, unknown_id
        self._codes = CharacterCodes(self._code_of)
        short = [word for word in vocabulary if len(word) <= _KEY_BYTES and word.isascii()]
        keys = _keys(*np.array(short, f"S{_KEY_BYTES}").view("<u8").reshape(-1, 2).T)
        order = np.argsort(keys)
        self._short_words = KeyIndex(keys[order])
        self._short_ids = np.array([vocabulary[word] for word in short], np.int32)[order]
        self._other_ids: dict[str, int] = {}

    def _code_of(self, character: str) -> int:
        """Classifies a character by how the backend tokenises it."""
        lower = self.backend.normalizer.normalize_str(character)
        if lower.isascii() and lower.isprintable():
            return ord(lower)
        tokens = self.backend.pre_tokenizer.pre_tokenize_str
        between_digits = len(tokens(f"1{lower}1"))
        if between_digits < 3:
            return _OTHER_LETTER if between_digits == 1 else _SPACE
        return _MARK if tokens(f"'s{lower}")[0][0] == "'s" else _SIGN

    def _ids_by_spelling(self, spellings: list[str]) -> list[int]:
        if len(self._other_ids) > _CACHED_SPELLINGS:
            self._other_ids = {}
        known = self._other_ids
        for spelling in set(spellings).difference(known):
            found = self.backend.token_to_id(self.backend.normalizer.normalize_str(spelling))
            known[spelling] = self.unknown_id if found is None else found
        return [known[spelling] for spelling in spellings]

    def spans(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The tokens' starts and ends."""
        return _token_spans(self._codes(text + " " * _KEY_BYTES))

    def scan(self, text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tokens' ids, starts and ends."""
        codes = self._codes(text + " " * _KEY_BYTES)
        starts, ends = _token_spans(codes)
        sizes = ends - starts
        # Item i of this view is the eight codes from place i on.
        windows = np.ndarray(len(text) + 8, "<u8", codes, strides=1)
        heads = windows[starts] & _KEY_MASKS.take(sizes, mode="clip")
        tails, long = np.zeros_like(heads), np.flatnonzero(sizes > 8)
        tails[long] = windows[starts[long] + 8] & _KEY_MASKS.take(sizes[long] - 8, mode="clip")
        numbers = self._short_words.find(_keys(heads, tails))
        ids = np.where(numbers == MISSING, np.int32(self.unknown_id), self._short_ids.take(numbers))
        others = np.flatnonzero((sizes > _KEY_BYTES) | ((heads | tails) & _NOT_ASCII > 0))
        spans = zip(starts[others].tolist(), ends[others].tolist(), strict=True)
        ids[others] = self._ids_by_spelling([text[start:end] for start, end in spans])
        return ids, starts, ends


def _word_code(character: str) -> int:
    if LETTER.match(character):
        return _OTHER_LETTER
    if character in "'’":
        return _APOSTROPHE
    return _SIGN if OWN_WORD.match(character) else _MARK


_word_codes = CharacterCodes(_word_code)


def whole_word_spans(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of what a rationale shows as one word, however many tokens it is."""
    codes = _word_codes(f" {text} ")
    is_letter = codes == _OTHER_LETTER
    is_letter[1:-1] |= (codes[1:-1] == _APOSTROPHE) & is_letter[:-2] & is_letter[2:]
    own, is_sign = is_letter[1:-1], codes[1:-1] == _SIGN
    starts = np.flatnonzero(own & ~is_letter[:-2] | is_sign)
    return starts, np.flatnonzero(own & ~is_letter[2:] | is_sign) + 1
