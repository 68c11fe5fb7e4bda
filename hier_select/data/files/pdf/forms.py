"""Reads what was filled in on a page: form fields, typed notes and drawn ticks.

Boxes here are in upright coordinates.
"""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from ..typography import REMOVED, TICKED, UNTICKED
from .characters import Boxes, Characters, Drawings, Insertion, box_of, render, to_upright

Entry = tuple[str, NDArray[np.float32]]  # A text and its box.

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13
_LINE_HEIGHT = 12.0  # In points, for a value that is beside no text.
_BOX_SIDES = (6, 22)  # In points. A smaller square or circle is a bullet.
_MAX_BOX_POINTS = 120  # Browsers draw a circle with about 100.
_MAX_SMALL_DRAWINGS = 1000  # More are a chart or a map.
_TYPED_TICKS = "xX×✓✔✕✖✗✘√"
_EMPTY_BOXES = [ord(glyph) for glyph in "☐□❏❐❑❒◻○"]


class Annotations(NamedTuple):
    """What a page's annotations add to its content."""

    texts: list[Entry]  # The values of fields, and typed notes.
    strikes: Boxes  # The areas that are struck out.
    inks: Boxes  # Marks that were drawn by hand or stamped.


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """Call a PDFium function that writes UTF-16 into a buffer."""
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, raw.FPDF_WIDESTRING), size)
    return " ".join(buffer.raw.decode("utf-16-le", "replace").replace("\0", "").split())


def _field_text(form: object, widget: object) -> str:
    """Return what a form field shows. PDFium also finds a value that is on a parent field."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    state = _string(raw.FPDFAnnot_GetStringValue, widget, b"AS")
    if kind < 0 and not state:  # Merging PDFs can drop the form and keep its fields.
        return _string(raw.FPDFAnnot_GetStringValue, widget, b"V")
    if kind in (-1, raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        is_ticked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form, widget)
        return TICKED if is_ticked else UNTICKED
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        if chosen := [i for i in options if raw.FPDFAnnot_IsOptionSelected(form, widget, i)]:
            return "; ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, i) for i in chosen)
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD:
        return ""
    if raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _marked_areas(annotation: object) -> list[Boxes]:
    areas, quad = [], raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        areas.append(box_of(min(xs), min(ys), max(xs), max(ys)))
    return areas


def annotations_of(page: pypdfium2.PdfPage, direction: int) -> Annotations:
    empty, rectangle = np.zeros((0, 4), np.float32), raw.FS_RECTF()
    texts, struck, inks = [], [empty], [empty]
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, text = raw.FPDFAnnot_GetSubtype(annotation), ""
        if kind != raw.FPDF_ANNOT_LINK and not raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN:
            raw.FPDFAnnot_GetRect(annotation, rectangle)
            box = box_of(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)
            if kind == raw.FPDF_ANNOT_WIDGET:
                text = _field_text(page.formenv, annotation)
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            elif kind == raw.FPDF_ANNOT_STRIKEOUT:
                struck += _marked_areas(annotation) or [box]
            elif kind in (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP):
                inks.append(box)
            if text:
                texts.append((text, to_upright(box, direction)[0]))
        raw.FPDFPage_CloseAnnot(annotation)
    strikes, marks = (to_upright(np.concatenate(boxes), direction) for boxes in (struck, inks))
    return Annotations(texts, strikes, marks)


def _is_level(words: Boxes, box: NDArray[np.float32]) -> NDArray[np.bool_]:
    middles = (words[:, 1] + words[:, 3]) / 2
    return (box[1] - 2 < middles) & (middles < box[3] + 2)


def _are_inside(boxes: Boxes, box: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return whether the centre of each of `boxes` is in `box`."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.asarray(((box[:2] < centres) & (centres < box[2:])).all(axis=1))


def placed_in_lines(characters: Characters, entries: list[Entry]) -> list[Insertion]:
    """Put each text between the words that it is beside, or else on a line of its own."""
    words, insertions = characters.words, []
    boxes = to_upright(words.boxes, characters.direction)
    for text, box in sorted(entries, key=lambda entry: entry[1][0]):
        left, top, right, bottom = box.tolist()
        bottom = min(bottom, top + 2 * _LINE_HEIGHT)  # A tall field starts at its top.
        level = np.flatnonzero(_is_level(boxes, np.array([left, top, right, bottom])))
        if not len(level):
            own = (left, top, right, top + _LINE_HEIGHT)
            insertions.append(Insertion(len(characters.codes), f"\n{text}\n", own))
            continue
        gaps = np.maximum(boxes[level, 0] - right, left - boxes[level, 2])
        nearest = level[gaps.argmin()]
        is_before = boxes[nearest, 0] > left
        position = words.starts[nearest] if is_before else words.ends[nearest]
        own = (left, boxes[nearest, 1], right, boxes[nearest, 3])
        insertions.append(Insertion(position, f"{text} " if is_before else f" {text}", own))
    return insertions


def _ink_share(pixels: NDArray[np.uint8], box: NDArray[np.float32]) -> float | None:
    """Return how much of a box's inside is dark, or None if it has no outline. It is in pixels."""
    left, top, right, bottom = np.maximum(box + np.array([-2, -2, 2, 2]), 0).round().astype(int)
    area = pixels[top:bottom, left:right]
    if min(area.shape) < 8:
        return None
    ink = area < int(area.max()) - 50
    y, x = (round(0.27 * side) + 1 for side in ink.shape)
    row, column = ink[len(ink) // 2], ink[:, ink.shape[1] // 2]
    has_outline = all(part.any() for part in (row[:x], row[-x:], column[:y], column[-y:]))
    return float(ink[y:-y, x:-x].mean()) if has_outline else None


def _tick_boxes(
    page: pypdfium2.PdfPage, characters: Characters, squares: Boxes, words: Boxes
) -> list[Entry]:
    """Look inside each square on the drawn page, since a tick can be made in many ways."""
    page_box = to_upright(characters.bounds, characters.direction)[0]
    pixels = render(page, 3, 2e7)
    scale = pixels.shape[1] / (page_box[2] - page_box[0])
    shares: list[float] = []
    found = squares[:0]
    text, starts, ends = characters.text, characters.words.starts, characters.words.ends
    for box in squares[np.argsort(squares[:, 0] - squares[:, 2], kind="stable")]:
        margin = (box[2] - box[0]) / 4
        overlaps = (words[:, :2] < box[2:] - margin) & (words[:, 2:] > box[:2] + margin)
        inside = np.flatnonzero(overlaps.all(axis=1))
        share = _ink_share(pixels, (box - page_box[[0, 1, 0, 1]]) * scale)
        if share is None or _are_inside(found, box).any():
            continue  # A fill, an outline and a tick may each be a square.
        if all(text[starts[i] : ends[i]] in _TYPED_TICKS for i in inside):
            characters.codes[starts[inside]] = ord(REMOVED)
            shares, found = [*shares, share], np.vstack([found, box])
    # Solid squares are bullets, unless empty ones are among them.
    if not any(share > 0.04 and (share < 0.97 or min(shares) <= 0.04) for share in shares):
        return []
    return [(TICKED if s > 0.04 else UNTICKED, box) for s, box in zip(shares, found, strict=True)]


def drawn_ticks(
    page: pypdfium2.PdfPage, characters: Characters, drawings: Drawings, annotations: Annotations
) -> tuple[list[Entry], bool]:
    """Return a mark for each drawn tick box, and whether the page seems to have a drawn tick."""
    boxes = np.concatenate([to_upright(drawings.boxes, characters.direction), annotations.inks])
    sides = boxes[:, 2:] - boxes[:, :2]
    short, long = sides.min(axis=1), sides.max(axis=1)
    small = np.flatnonzero((short > _BOX_SIDES[0] / 2) & (long < 1.5 * _BOX_SIDES[1]))
    if not len(small) or len(small) > _MAX_SMALL_DRAWINGS:
        return [], False
    words = to_upright(characters.words.boxes, characters.direction)
    fields = np.array([box for _, box in annotations.texts], np.float32).reshape(-1, 4)
    squares, strokes = [], []
    for i in small:
        level = words[_is_level(words, boxes[i])]
        gaps = np.maximum(level[:, 0] - boxes[i, 2], boxes[i, 0] - level[:, 2])
        if not len(level) or _are_inside(fields, boxes[i]).any():
            continue
        is_square = _BOX_SIDES[0] <= short[i] <= long[i] <= min(1.3 * short[i], _BOX_SIDES[1])
        is_near = gaps.min() < 3 * _LINE_HEIGHT
        if i >= len(drawings.points) or (drawings.is_stroked[i] and 2 <= drawings.points[i] <= 3):
            strokes += [i] * bool(is_near)
        elif is_square and drawings.points[i] <= _MAX_BOX_POINTS:
            # Far from any word, a filled curve is a letter of a logo.
            squares += [i] * bool(is_near or drawings.is_stroked[i] or 0 < drawings.points[i] <= 5)
    ticks = _tick_boxes(page, characters, boxes[squares], words) if squares else []
    if strokes:
        glyphs = np.flatnonzero(np.isin(characters.codes, _EMPTY_BOXES))
        for position, box in zip(glyphs, characters.upright(glyphs), strict=True):
            if _are_inside(boxes[strokes], box).any():
                characters.codes[position] = ord(TICKED)
    return ticks, bool(ticks or strokes)
