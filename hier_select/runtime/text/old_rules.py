"""Earlier versions of the text rules, which only models that were saved with them use.

A model records its version as `text_rules`, and so keeps its answers. This file is not in
migrations/, because an export copies only the runtime and must still run an old model.
"""

import re

from .layout import HEADING_WORDS, SECTION_WORD, Layout, ends_sentence


class Version2(Layout):
    """Version 2, which ends a sentence at the stops in URLs and names, and after "Inc."."""

    def inner_places(self, text: str) -> set[int]:
        return set()

    def line_ends_sentence(self, line: str, following: str) -> bool:
        return ends_sentence(line)


class Version1(Version2):
    """Version 1, which normalises nothing and splits by capitals."""

    ignores_case = False
    section_number = r" *(?:\d+(?:\.\d+)*|[IVXL]+|[A-Z])"
    reference = re.compile(rf"{SECTION_WORD}|\d+\.\d+\s+[a-z]|[A-Z]\.\s")

    def is_title(self, piece: str) -> bool:
        """Whether it is a few words, with a capital on the first word and on each long one."""
        words = piece.split(maxsplit=HEADING_WORDS)
        if not 0 < len(words) <= HEADING_WORDS or not piece[0].isupper() or piece[-1] in "!?;,":
            return False
        return not any(word[0].islower() and len(word.rstrip(".:")) > 3 for word in words)

    def short_line_continues(self, line: str, following: str, following_is_wrapped: bool) -> bool:
        return following[0].islower()


OLD_LAYOUTS: dict[int, Layout] = {1: Version1(), 2: Version2()}
