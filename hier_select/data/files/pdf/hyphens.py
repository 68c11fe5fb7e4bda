"""Decides whether a hyphen at the end of a line belongs to the word."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from .fragments import LINE_END_HYPHEN

HYPHENS = ("-", "\u2010", LINE_END_HYPHEN)

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
# Common parts of English compounds, for words that the document has nowhere else.
_FIRST_PARTS = re.compile("non|self|well|third|cross|half|quasi|twenty|thirty|forty|fifty|sixty")
_LAST_PARTS = re.compile("based|free|owned|party|related|specific|term|wide|day|year|known")


def _broken_word(line: str, following: str) -> tuple[str, str] | None:
    """The letters before and after a hyphen that ends `line`."""
    if not line.endswith(HYPHENS):
        return None
    before, after = _WORD.match(line[-2:-80:-1]), _WORD.match(following[:80])
    return (before[0][::-1], after[0]) if before and after else None


class Hyphenation:
    """Uses the document's own spelling elsewhere as its dictionary."""

    def __init__(self, lines: Iterable[str]) -> None:
        texts = list(lines)
        broken = list(filter(None, (_broken_word(*pair) for pair in pairwise(texts))))
        self.words: Counter[str] = Counter()
        for token, count in Counter(" ".join(texts).lower().split() if broken else ()).items():
            for word in _WORD.findall(token):
                self.words[word] += count
        self.words.subtract(part.lower() for parts in broken for part in parts)
        # Browsers and most word processors break lines only at the hyphens of compounds.
        evidence = [self._evidence(*parts) for parts in broken]
        self.breaks_words = sum(e > 0 for e in evidence) < 2 or any(e < 0 for e in evidence)

    def _evidence(self, before: str, after: str) -> int:
        """Positive if the document more often has the word with the hyphen than without."""
        return self.words[f"{before}-{after}".lower()] - self.words[f"{before}{after}".lower()]

    def ending(self, line: str, following: str) -> str:
        """What replaces the hyphen that ends `line`, when `following` is joined to it."""
        parts = _broken_word(line, following)
        if parts is None:
            return "-" if line[-2:-1].isalnum() else "- "
        before, after = parts
        if evidence := self._evidence(before, after):
            return "-" if evidence > 0 else ""
        if after in ("and", "or"):  # As in "pre- and post-closing".
            return "- "
        is_compound = (
            not self.breaks_words
            or (after[0].isupper() and not before.isupper())
            or _FIRST_PARTS.fullmatch(before.lower().rpartition("-")[2])
            or _LAST_PARTS.fullmatch(after.lower())
            or "-" in before + after
            or all(len(part) > 3 and self.words[part.lower()] > 0 for part in parts)
        )
        return "-" if is_compound else ""
