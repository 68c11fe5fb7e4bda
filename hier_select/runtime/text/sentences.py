"""Sentence splitting with exact offsets."""

import re
from collections.abc import Container, Sequence
from itertools import filterfalse, pairwise, repeat
from typing import NamedTuple

import sentencex

from ..errors import MAX_DOCUMENT_CHARACTERS, InputError
from .ignore import Hidden
from .layout import QUOTES, Layout, inline_item_cuts
from .normalise import MappedText, Span, normalise, repair
from .old_rules import OLD_LAYOUTS
from .options import TextOptions

Cell = str | Sequence[str]

MAX_SENTENCE_CHARACTERS = 1000
MAX_PASSAGE_CHARACTERS = 20_000  # of a line or a paragraph
_WINDOW = 5000  # characters at a time, since sentencex takes superlinear time on some input
_LAYOUT = Layout()

_BREAK = re.compile(r"</?(?:br|p)\s{0,3}/?>", re.IGNORECASE)
# Rare spaces make sentencex panic, and control characters and surrogates break tokenizers.
_BLANK = re.compile(r"[^\S\n ]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_ASCII_BLANKS = _BLANK.sub(" ", bytes(range(256)).decode("latin-1")).encode("latin-1")
# sentencex keeps quoted and bracketed passages whole, however many sentences they hold.
_QUOTE = re.compile(f"[{re.escape(QUOTES)}](?<!\\w['’](?=\\w))")
_ASCII_QUOTES = bytes.maketrans(b'"`()[]\n', b" " * 7)
_SINGLE_QUOTE = re.compile(rb"'(?<!\w'(?=\w))")
_TRIMMED = re.compile(r"\S(?:.*\S)?", re.DOTALL)
_PASSAGE_ENDS = {"line": re.compile(r"\n"), "paragraph": re.compile(r"\n *\n")}


class Document(NamedTuple):
    """The text cells of one row. A string is split into sentences; a list is taken as given."""

    cells: Sequence[Cell]
    query: str | None = None  # The question about the document. It is not part of `text`.
    may_have_escapes: bool = True  # If it is false, `backslash_escapes` does not apply.

    @classmethod
    def of(cls, given: "Cell | Document") -> "Document":
        document = given if isinstance(given, Document) else cls([given])
        for cell in document.cells:
            parts = cell if isinstance(cell, list | tuple) else [cell]
            if not all(isinstance(part, str) for part in parts):
                raise InputError(f"A text is a string or a list of sentences, not {cell!r:.60}.")
        return document

    @property
    def text(self) -> str:
        """All parts, joined by one newline. Offsets refer to this text."""
        if len(self.cells) == 1 and isinstance(self.cells[0], str):
            return self.cells[0]
        return "\n".join([c if isinstance(c, str) else "\n".join(c) for c in self.cells])

    @property
    def key(self) -> tuple[str | tuple[str, ...], ...]:
        """A hashable form of the cells, which rows with different questions can share."""
        return tuple(cell if isinstance(cell, str) else tuple(cell) for cell in self.cells)

    def check_length(self, row: object) -> None:
        size = len(self.text)
        if size > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                f"Row {row} has {size:,} characters, past the limit of "
                f"{MAX_DOCUMENT_CHARACTERS:,}. Split it into several documents."
            )


def visible(text: str, backslash_escapes: bool = False) -> str:
    """Replaces markup breaks by newlines and control characters by spaces. The length stays."""
    if backslash_escapes:
        text = text.replace("\\n", "\n\n").replace('\\"', ' "')
    if "<" in text:
        text = text.replace("<br />", "\n" * 6)  # The usual form, which this replaces faster.
        text = _BREAK.sub(lambda match: "\n" * len(match[0]), text)
    if text.isascii():  # This gives the same result as the line below, ten times as fast.
        return text.encode().translate(_ASCII_BLANKS).decode()
    return text if text.replace("\n", "").isprintable() else _BLANK.sub(" ", text)


def trim(text: str, start: int, end: int) -> Span:
    """The span without the white space at its ends."""
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return start, start + len(rest.rstrip())


def cut(mapped: MappedText, start: int, end: int, near: int) -> tuple[Span, Span]:
    """Cuts a span in two at `near` or, if possible, at a comma or a space shortly before it."""
    text, low = mapped.text, (start + near) // 2 + 1
    found = (text.rfind(mark, low, near + 1) for mark in (", ", "\n", " "))
    middle = next((place + 1 for place in found if place >= 0), near)
    allowed = (place for place in range(middle, start, -1) if mapped.can_cut(place))
    middle = next(allowed, middle)
    return trim(text, start, middle), trim(text, middle, end)


def _segments(passage: str, language: str) -> list[str]:
    """The sentences that sentencex finds. They keep all their spaces."""
    try:
        return sentencex.segment(language, passage)
    except BaseException as error:  # A Rust panic is not an Exception.
        if type(error).__name__ != "PanicException":
            raise
        return []


def _before_opening_quotes(text: str, last: int, place: int) -> int:
    """Moves a cut from `place` to before any opening quotes, which go with the next sentence."""
    before = last + len(text[last:place].rstrip(QUOTES))
    return before if text[before - 1].isspace() else place


def _sentence_cuts(text: str, unquoted: str, start: int, end: int, language: str) -> list[int]:
    """Where sentencex starts a new sentence within the block from `start` to `end`."""
    cuts = []
    while start < end:
        stop = min(end, start + _WINDOW)
        last = place = start
        for segment in _segments(unquoted[start:stop], language)[:-1]:
            place += len(segment)
            last = _before_opening_quotes(text, last, place) if text[place - 1] in QUOTES else place
            cuts.append(last)
        start = last if stop < end and last > start + _WINDOW // 2 else stop
    return cuts


def _between(text: str, cuts: list[int]) -> list[Span]:
    """The trimmed spans from each cut to the next, without the blank ones."""
    return [match.span() for match in map(_TRIMMED.search, repeat(text), cuts, cuts[1:]) if match]


def _for_segmenter(text: str, with_capitals: bool) -> str:
    """The text with spaces for its line breaks, quotes and brackets, but not for apostrophes.

    In several languages sentencex ends a sentence only before a capital, so `with_capitals` gives
    each word one, unless that would change the offsets.
    """
    if text.isascii():  # Bytes are three times as fast.
        plain = text.encode().translate(_ASCII_QUOTES)
        if "'" in text:
            plain = _SINGLE_QUOTE.sub(b" ", plain)
        return (plain.title() if with_capitals else plain).decode()
    unquoted = _QUOTE.sub(" ", text).replace("\n", " ")
    titled = unquoted.title() if with_capitals else unquoted
    return titled if len(titled) == len(text) else unquoted


def _lowered(text: str) -> str:
    """The text in lower case, with the same offsets. Only İ would become two characters."""
    return text.replace("İ", "i").lower()


def _sentences(raw: MappedText, text: str, options: TextOptions) -> list[Span]:
    """The spans of the sentences. `text` is the result of `visible` for `raw`."""
    layout, with_tabs = OLD_LAYOUTS.get(options.text_rules, _LAYOUT), raw.text
    if options.keep_case:
        text, with_tabs = _lowered(text), _lowered(with_tabs)
    unquoted = _for_segmenter(text, layout.ignores_case)
    blocks = [0, len(text)]
    if "\n" in text or ") " in text:
        blocks = sorted({*blocks, *layout.block_starts(text, with_tabs), *inline_item_cuts(text)})
    cuts = []
    for start, end in pairwise(blocks):
        cuts += _sentence_cuts(text, unquoted, start, end, options.language)
    if cuts and (inner := layout.inner_places(text)):
        cuts = list(filterfalse(inner.__contains__, cuts))
    if not cuts and len(blocks) == 2:
        return _between(text, blocks)
    cuts = sorted(blocks + cuts)
    if raw.origins is not None:
        cuts = list(filter(raw.can_cut, cuts))
    return layout.join_headings(text, with_tabs, _between(text, cuts))


def _passages(text: str, unit: str) -> list[Span]:
    """The lines or the paragraphs."""
    cuts = [0, *(match.end() for match in _PASSAGE_ENDS[unit].finditer(text)), len(text)]
    return _between(text, cuts)


def _within_limit(mapped: MappedText, spans: list[Span], most: int) -> list[Span]:
    """Cuts the trimmed `spans` into pieces of at most `most` characters, and drops empty ones."""
    pieces = []
    for span in spans:
        if 0 < span[1] - span[0] <= most:
            pieces.append(span)
            continue
        start, end = span
        while end - start > most:
            near = start + most - 1
            head, rest = cut(mapped, start, near + 1, near)
            pieces.append(head)
            start = rest[0]
            while mapped.text[start].isspace():
                start += 1
        if start < end:
            pieces.append((start, end))
    return pieces


def _normalised(source: MappedText, options: TextOptions, vocabulary: Container[str]) -> MappedText:
    if options.text_rules == 1:
        return source
    return repair(source) if options.keep_case else normalise(source, vocabulary)


def hidden_spans(document: Document, patterns: Sequence[str]) -> list[Span]:
    """The spans of `document.text` that the patterns of `data.ignore` match, in order."""
    return Hidden(document.cells, patterns).spans if patterns else []


def read_again(
    document: Document,
    sentences: list[Span],
    options: TextOptions,
    vocabulary: Container[str],
    hidden: Hidden,
) -> tuple[MappedText, list[Span]]:
    """Read `sentences` that are known already, as spans of the original, without splitting."""
    raw = _normalised(hidden.remove(0, len(hidden.text)), options, vocabulary)
    text = visible(raw.text, options.backslash_escapes and document.may_have_escapes)
    origins = raw.all_origins()
    starts = origins[:, 0].searchsorted([start for start, _ in sentences]).tolist()
    ends = origins[:, 1].searchsorted([end for _, end in sentences], "right").tolist()
    trimmed = map(_TRIMMED.search, repeat(text), starts, ends)
    return MappedText(text, raw.origins), [match.span() for match in trimmed if match]


def split_sentences(
    document: Document,
    options: TextOptions,
    vocabulary: Container[str] = (),
    hidden: Hidden | None = None,
) -> tuple[MappedText, list[Span]]:
    """The text as the model reads it, and the spans of its sentences in that text.

    Every visible character is in exactly one span. With another `options.unit`, the spans are
    lines or paragraphs. `vocabulary` is for `normalise`, and `hidden` saves matching
    `options.ignore` again.
    """
    most = MAX_SENTENCE_CHARACTERS if options.unit == "sentence" else MAX_PASSAGE_CHARACTERS
    escapes = options.backslash_escapes and document.may_have_escapes
    if options.ignore and hidden is None:
        hidden = Hidden(document.cells, options.ignore)
    parts: list[MappedText] = []
    original_lengths: list[int] = []
    spans: list[Span] = []
    offset = place = 0  # Where the part starts in the model's text, and in the original.
    for cell in document.cells:
        for part in [cell] if isinstance(cell, str) else cell or [""]:
            source = hidden.remove(place, place + len(part)) if hidden else MappedText(part)
            raw = _normalised(source, options, vocabulary)
            text = visible(raw.text, escapes)
            if not isinstance(cell, str):
                found = [trim(text, 0, len(text))]
            elif options.unit != "sentence":
                found = _passages(text, options.unit)
            elif escapes:
                # With a space before it, a closing quote would look like an opening one.
                doubled = MappedText(raw.text.replace('\\"', '""'), raw.origins)
                layout = doubled if options.text_rules > 1 else raw
                found = _sentences(layout, visible(doubled.text, True), options)
                found = [trim(text, *span) for span in found]
            else:
                found = _sentences(raw, text, options)
            parts.append(MappedText(text, raw.origins))
            original_lengths.append(len(part))
            pieces = _within_limit(parts[-1], found, most)
            spans += [(offset + start, offset + end) for start, end in pieces] if offset else pieces
            offset += len(text) + 1
            place += len(part) + 1
    return MappedText.join(parts, original_lengths), spans
