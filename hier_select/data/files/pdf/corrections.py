"""Corrects a page's characters where the content stream differs from what the page shows.

A character that is left out becomes REMOVED, so that its line keeps its shape for the layout.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

import numpy as np
import pypdfium2

from ..typography import RAISED_NUMBER, REMOVED, raised_text, symbol_table
from .characters import (
    LINE_END_HYPHEN,
    Boxes,
    Characters,
    Drawings,
    Insertion,
    drawings_of,
    open_characters,
    to_upright,
)
from .forms import annotations_of, drawn_ticks, placed_in_lines

# Each accent that stands alone, and the combining one that it is when drawn on a letter.
_COMBINING = [0x300 + code for code in (0, 1, 2, 2, 3, 3, 4, 6, 7, 8, 10, 11, 12, 0x27, 0x28)]
_ACCENTS = dict(zip("`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛", map(chr, _COMBINING), strict=True))
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]")
_DOTTED = {"ı": "i", "ȷ": "j"}
_LIGATURE_AND_SPACE = re.compile(r"(?:f[filtjbhk]|t[tif]|Th|[\ufb00-\ufb06]) (?=[^\W\d])")
_MINUS_SIGNS = list(map(ord, "-−–"))
_BEFORE_VALUE = "_$€£¥#(=…"
_PRIVATE_CODE = re.compile("[\uf020-\uf0ff]")
_MAX_RULE_THICKNESS = 2.5  # In points.
_MIN_UNMAPPED_SHARE = 0.2  # With less, OCR would add more errors than it mends.


class Doubt(Enum):
    """Something on a page whose text cannot be known for certain."""

    TICKS = "drawn ticks"
    RULE = "a long line through text"
    SOME_GLYPHS = "some characters without a Unicode map"
    FONT = "much text without a Unicode map"


def _unmapped_glyphs(characters: Characters) -> set[Doubt]:
    """Leave out characters whose codes only number their glyphs, and so read as gibberish."""
    codes, unmapped, text = characters.codes, characters.unmapped(), characters.text
    if not (unmapped[3:] - unmapped[:-3] == 3).any():
        # Fewer than four in a row are bullets and ornaments, unless they are inside words.
        in_word = (text[i - 1 : i].isalpha() and text[i + 1 : i + 2].isalpha() for i in unmapped)
        return {Doubt.SOME_GLYPHS} if any(in_word) else set()
    # PDFium guesses at some of the codes of such a font, so the others count as unknown too.
    shown = np.union1d(np.flatnonzero(codes > ord(" ")), unmapped)
    fonts = np.array([characters.font(position) for position in shown])
    is_unknown = np.isin(shown, unmapped)
    for font in set(fonts[is_unknown]):
        is_unknown[fonts == font] |= is_unknown[fonts == font].mean() > _MIN_UNMAPPED_SHARE
    # Some fonts without a map number their glyphs by ASCII, and then the text is right.
    read = "".join(map(chr, codes[shown[is_unknown]]))
    if sum(map(read.count, "etaoinsr")) < 0.35 * len(read):
        codes[shown[is_unknown]] = ord(REMOVED)
    return {Doubt.FONT if is_unknown.mean() > _MIN_UNMAPPED_SHARE else Doubt.SOME_GLYPHS}


def _map_symbols(characters: Characters, text: str) -> None:
    """Replace the private codes of symbol fonts by the characters that they show."""
    for match in _PRIVATE_CODE.finditer(text):
        table = symbol_table(characters.font(match.start())) or {}
        characters.codes[match.start()] = ord(table.get(ord(match[0]) & 0xFF, match[0]))


def _neighbour(text: str, position: int, step: int) -> int:
    """Return the position of the next character on one side that is not blank, or -1."""
    for other in range(position + step, position + 5 * step, step):
        if 0 <= other < len(text) and text[other] not in " \n":
            return other
    return -1


def _join_accents(characters: Characters, text: str) -> None:
    """Compose each letter with an accent that is drawn over or under it, as TeX draws them."""
    for match in _ACCENT.finditer(text):
        accent = match.start()
        for other in (_neighbour(text, accent, 1), _neighbour(text, accent, -1)):
            if other < 0 or not text[other].isalpha() or text[other] in _ACCENTS:
                continue
            own, (left, top, right, bottom) = characters.upright(np.array([accent, other]))
            if left < (own[0] + own[2]) / 2 < right and own[1] < bottom and own[3] > top:
                letter = chr(characters.codes[other])
                joined = _DOTTED.get(letter, letter) + _ACCENTS[match[0]]
                joined = unicodedata.normalize("NFC", joined)
                first, last = sorted((accent, other))
                characters.codes[first : last + 1] = ord(REMOVED)
                places = [other] if len(joined) == 1 else [first, last]
                characters.codes[places] = list(map(ord, joined))
                break


def _close_ligatures(characters: Characters, text: str) -> None:
    """Leave out a space after a ligature if it takes no room, as in "confi rm"."""
    spaces = np.array([match.end() - 1 for match in _LIGATURE_AND_SPACE.finditer(text)], np.intp)
    if len(spaces):
        before, after = characters.upright(spaces - 1), characters.upright(spaces + 1)
        gaps = (after[:, 0] - before[:, 2]) / np.maximum(before[:, 3] - before[:, 1], 1)
        characters.codes[spaces[(gaps > -0.3) & (gaps < 0.04)]] = ord(REMOVED)


def _is_raised(own: Boxes, other: Boxes) -> np.ndarray:
    """Return whether each character is a superscript of the other one, which is beside it."""
    height = np.maximum(other[:, 3] - other[:, 1], 1)
    size, rise = (own[:, 3] - own[:, 1]) / height, (other[:, 3] - own[:, 3]) / height
    gap = np.maximum(own[:, 0] - other[:, 2], other[:, 0] - own[:, 2]) / height
    is_up = ((size < 0.9) & (rise > 0.15)) | ((size < 1.02) & (rise > 0.25))
    return is_up & (size > 0.35) & (rise < 0.75) & (gap > -0.25) & (gap < 0.4)


def _close_up(characters: Characters, before: int, after: int) -> str:
    """Undo a line break that PDFium put beside a superscript. Return the space that remains."""
    if min(before, after) < 0:
        return "\n"
    a, b = characters.upright(np.array([before, after])).tolist()
    height = max(a[3] - a[1], b[3] - b[1])
    if b[1] > a[3] or b[0] < a[0]:
        return "\n"
    is_spaced = after > before + 1 and b[0] - a[2] > 0.12 * height
    characters.codes[before + 1 : after] = ord(" " if is_spaced else REMOVED)
    return " " * is_spaced


def _rewrite_superscripts(characters: Characters) -> list[Insertion]:
    """Leave out footnote numbers and mark powers. Return the spaces that must be inserted."""
    codes, text = characters.codes, characters.text
    shown = np.flatnonzero((codes != ord(" ")) & (codes != ord("\n")))
    is_digit = (codes[shown] >= ord("0")) & (codes[shown] <= ord("9"))
    is_digit[:-1] |= is_digit[1:] & np.isin(codes[shown[:-1]], _MINUS_SIGNS)
    pairs = np.flatnonzero(is_digit[:-1] | is_digit[1:])  # Neighbours of which one is a digit.
    lefts, rights = shown[pairs], shown[pairs + 1]
    left_boxes, right_boxes = characters.upright(lefts), characters.upright(rights)
    insertions = []
    done: set[int] = set()
    rises = _is_raised(right_boxes, left_boxes)
    for base, start in zip(lefts[rises].tolist(), rights[rises].tolist(), strict=True):
        if not (longest := RAISED_NUMBER.match(text, start)) or start in done:
            continue
        boxes = characters.upright(np.arange(start, longest.end()))
        is_level = abs(boxes[:, 3] - boxes[0, 3]) < 0.1 * (boxes[0, 3] - boxes[0, 1])
        is_level |= codes[start : longest.end()] == ord(" ")
        if not (mark := RAISED_NUMBER.match(text, start, start + int(is_level.cumprod().sum()))):
            continue
        done.update(range(start, mark.end()))
        if text[base] in _BEFORE_VALUE or _close_up(characters, base, start):
            continue  # It may be a value that was typed onto a form, above the line.
        following, before = _neighbour(text, mark.end() - 1, 1), text[max(base - 20, 0) : base + 1]
        after = _close_up(characters, mark.end() - 1, following) + text[following]
        shown_as = raised_text(before, mark[0], after)
        if len(shown_as) > len(mark[0]):
            insertions.append(Insertion(start, " ", boxes[0]))
        elif REMOVED not in text[start : mark.end()]:
            codes[start : mark.end()] = list(map(ord, shown_as.rjust(len(mark[0]), REMOVED)))
    falls = _is_raised(left_boxes, right_boxes)
    for last, first, box in zip(lefts[falls], rights[falls], right_boxes[falls], strict=True):
        is_note = text[last].isdigit() and last not in done and text[first] not in "/⁄"
        if is_note and first == last + 1:  # The number at the start of the footnote itself.
            insertions.append(Insertion(first, " ", box))
    return insertions


def _remove_struck(characters: Characters, rules: Boxes) -> set[Doubt]:
    """Leave out the characters that a rule runs through, if it ends about where they do."""
    words, doubts = characters.words, set()
    left, top, right, bottom = to_upright(words.boxes, characters.direction).T
    height = bottom - top
    low, high = top + 0.25 * height, bottom - 0.25 * height
    middles = (rules[:, 1] + rules[:, 3]) / 2
    # Most rules are underlines and borders, which no word is level with.
    is_level = np.searchsorted(np.sort(low), middles) > np.searchsorted(np.sort(high), middles)
    is_upright = words.directions == characters.direction
    for (start, _, end, _), y in zip(rules[is_level], middles[is_level], strict=True):
        crossed = np.flatnonzero(
            (low < y) & (y < high) & (left < end) & (right > start) & is_upright
        )
        if not len(crossed):
            continue
        size = height[crossed].min()
        if characters.baseline(words.starts[crossed[0]]) - y < 0.08 * size:
            continue  # It is an underline, in a font with a deep box.
        if max(left[crossed].min() - start, end - right[crossed].max()) > 1.5 * size:
            doubts.add(Doubt.RULE)  # It may be a table's border, or a blank that was typed over.
            continue
        positions = np.concatenate([np.arange(words.starts[i], words.ends[i]) for i in crossed])
        centres = characters.upright(positions)[:, [0, 2]].mean(axis=1)
        struck = positions[(start < centres) & (centres < end)]
        ends_line = characters.codes[struck] == ord(LINE_END_HYPHEN)
        characters.codes[struck] = np.where(ends_line, ord("\n"), ord(REMOVED))
    return doubts


def _rules(drawings: Drawings, direction: int) -> Boxes:
    """Return the thin horizontal lines, in upright coordinates."""
    boxes = to_upright(drawings.boxes, direction)
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return boxes[(height <= _MAX_RULE_THICKNESS) & (width > np.maximum(1.5 * height, 1.5))]


@contextmanager
def shown_characters(page: pypdfium2.PdfPage) -> Iterator[tuple[Characters, Drawings, set[Doubt]]]:
    """Yield the characters that a person would read on a page, its drawings, and any doubts."""
    with open_characters(page) as characters:
        drawings, annotations = drawings_of(page), annotations_of(page, characters.direction)
        original = characters.codes.copy()
        _map_symbols(characters, characters.text)
        doubts, text = _unmapped_glyphs(characters), characters.text
        _join_accents(characters, text)
        _close_ligatures(characters, text)
        rules = np.concatenate([_rules(drawings, characters.direction), annotations.strikes])
        insertions = _rewrite_superscripts(characters)
        if len(rules):
            doubts |= _remove_struck(characters, rules)
        ticks, has_ticks = drawn_ticks(page, characters, drawings, annotations)
        insertions += placed_in_lines(characters, annotations.texts + ticks)
        if insertions or not np.array_equal(original, characters.codes):
            characters.insert(insertions)
        yield characters, drawings, doubts | ({Doubt.TICKS} if has_ticks else set())
