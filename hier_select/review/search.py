"""Search for whole words, in text that is folded as a model folds it.

output/page/templates/search.js is the same for the page, and a test compares the two.
"""

from collections.abc import Sequence

import numpy as np
import regex

from ..runtime.text.normalise import normalise
from .rows import ProjectRow

# These scripts put no spaces between words, so a match may begin or end anywhere in them.
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
)
_WORD_CHARACTER = rf"(?:(?![{_UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}])"


def pattern_of(words: str) -> regex.Pattern[str] | None:
    """Return the pattern of the words in folded text. With a `*` at an end, a word may go on."""
    folded = normalise(words).text.strip()
    core = folded.removeprefix("*").removesuffix("*")
    if not core.strip():
        return None
    body = r"\s+".join(map(regex.escape, core.split()))
    # Folding removes a hyphen at a line's end, so one that was typed is optional within a word.
    body = regex.sub(r"(?<=\p{L})\\-(?=\p{L})", "-?", body)
    start = f"(?<!{_WORD_CHARACTER})" if regex.match(_WORD_CHARACTER, folded[0]) else ""
    end = f"(?!{_WORD_CHARACTER})" if regex.match(_WORD_CHARACTER, folded[-1]) else ""
    return regex.compile(start + body + end)


class Search:
    """Searches a project's rows. It remembers the last search, which each further page repeats."""

    def __init__(self, rows: Sequence[ProjectRow]) -> None:
        self._rows = rows
        self._folded: dict[str, str] = {}
        self._last = ("", np.ones(len(rows), bool))

    def _fold(self, text: str) -> str:
        if text not in self._folded:
            self._folded[text] = normalise(text).text
        return self._folded[text]

    def matches(self, words: str) -> np.ndarray:
        """Return for each row whether its text, id, file name or question has the words."""
        last_words, last_matches = self._last
        if words == last_words:
            return last_matches
        pattern = pattern_of(words)
        if pattern is None:
            return np.ones(len(self._rows), bool)
        found: dict[str, bool] = {}  # Many questions may share one long text.

        def has_words(text: str) -> bool:
            if text not in found:
                found[text] = pattern.search(self._fold(text)) is not None
            return found[text]

        def texts_of(row: ProjectRow) -> list[str]:
            document, file = row.example.document, row.example.file
            return [
                document.text,
                str(row.example.id),
                file.name if file else "",
                document.query or "",
            ]

        matches = np.array([any(map(has_words, texts_of(row))) for row in self._rows], bool)
        self._last = (words, matches)
        return matches
