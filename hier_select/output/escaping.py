"""Escapes users' text, so that terminals and spreadsheets do not interpret it."""

import re

# Control characters drive terminals, overrides reorder what follows, and lone surrogates
# cannot be encoded.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?%?")


def printable(text: object) -> str:
    """Escapes control characters, as in `\\x1b`, except for newlines and tabs."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """Replaces lone surrogates. The length is unchanged, so offsets stay valid."""
    return _SURROGATE.sub("\ufffd", text)


def spreadsheet_cell(value: object) -> object:
    """A CSV cell that no spreadsheet reads as a formula: such a text gets an apostrophe."""
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value)
    is_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\n"))
    return "'" + text if is_formula and not _NEGATIVE_NUMBER.fullmatch(text) else text
