"""The type `date`. Its values are ISO dates: 2014-05-08, or 2014-05 where no day is given."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

import regex

from .base import FieldType, Mention, Value, lower, word_spans
from .language import calendar_words, spelled_number

_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august", "september",
           "october", "november", "december")  # fmt: skip
_GAP = r"[\s,._/-]{0,9}"
_NUMERIC = re.compile(
    r"(\d(?<![\w/.-]\d)\d{0,3}) ?([-/.年년]) ?(\d\d?) ?(?:\2|[月월]) ?(\d{1,4})[日일]?(?![-/.]?\d)"
)
_EXCEL_EPOCH = date(1899, 12, 30)
_LAST_SHORT_YEAR = 49  # 49 is 2049, and 50 is 1950.
_REACH = 50  # characters before a month's name, in which its day is looked for


def _iso(year: str, month: int, day: int | None) -> Value | None:
    number = int(year)
    if len(year) == 2:
        number += 2000 if number <= _LAST_SHORT_YEAR else 1900
    if not (1000 <= number < 2200 and day != 0):
        return None
    try:
        text = date(number, month, day or 1).isoformat()[: 10 if day else 7]
    except ValueError:
        return None
    return Value(text, text)


def _readings(match: re.Match[str]) -> dict[bool, Value]:
    """The dates that a numeric date can mean, by whether its day comes first."""
    first, separator, second, third = match.groups()
    if len(first) == 4:
        value = _iso(first, int(second), int(third))
        return {True: value, False: value} if value else {}
    # Section 1.2.10 is no date, and 01.02.10 is one.
    is_numbering = separator == "." and len(third) == 2 and len(first + second) < 4
    if len(third) not in (2, 4) or is_numbering:
        return {}
    both = {True: _iso(third, int(second), int(first)), False: _iso(third, int(first), int(second))}
    return {order: value for order, value in both.items() if value}


def orders_shown(text: str) -> set[bool]:
    """What the numeric dates prove: True for 13/05/2022, and False for 05/13/2022."""
    readings = map(_readings, _NUMERIC.finditer(text))
    return {order for reading in readings if len(reading) == 1 for order in reading}


def is_ambiguous(text: str) -> bool:
    """Whether the text has a date that depends on the order of day and month."""
    return any(len(set(_readings(match).values())) > 1 for match in _NUMERIC.finditer(text))


class Dates(FieldType):
    """Dates in words or digits. A text's own dates settle their order, or else `day_first`."""

    def __init__(self, language: str, day_first: bool | None) -> None:
        self.language, self.day_first = language, day_first
        self.months = {
            name.lower(): number
            for words in calendar_words(language)
            for number, month in enumerate(_MONTHS, 1)
            for name in words[month]
            if name.isalpha()
        }
        day = r"(?P<day>\d\d?) ?(?:st|nd|rd|th|er|[dº°o])?"
        spelled = r"(?P<words>(?:(?:twenty|thirty)[ -])?\p{L}+)"
        self.day_before = regex.compile(
            rf"(?r)(?<![\w.])(?:\(?{day}\)?|{spelled}){_GAP}(?:day{_GAP})?(?:(?:of|de)\s+)?"
        )
        self.day_after = regex.compile(rf"{_GAP}(?:the\s+)?(?:{day}|{spelled})(?![\p{{L}}\d])")
        self.year = regex.compile(rf"{_GAP}(?:(?:of|del?)\s+)?(\d{{4}})(?!\d)|[-/](\d\d)\b")

    def _day(self, match: regex.Match[str] | None) -> int | None:
        if match is None:
            return None
        if match["day"]:
            return int(match["day"])
        number = spelled_number(match["words"], self.language)
        return number[0] if number and number[1] else None

    def _worded(self, text: str) -> Iterator[Mention]:
        text = lower(text)
        for start, end in word_spans(text, self.months):
            month = self.months[text[start:end]]
            after = self.day_after.match(text, end)
            if after and (day := self._day(after)) and (year := self.year.match(text, after.end())):
                pass
            elif year := self.year.match(text, end):
                before = self.day_before.match(text, max(0, start - _REACH), start)
                day = self._day(before)
                start = before.start() if before and day else start
            else:
                continue
            if value := _iso(year[1] or year[2], month, day):
                yield Mention(start, year.end(), value, () if day else ("doubtful",))

    def _numeric(self, text: str) -> Iterator[Mention]:
        shown = orders_shown(text)
        order = shown.pop() if len(shown) == 1 else self.day_first
        for match in _NUMERIC.finditer(text):
            readings = _readings(match)
            if len(values := set(readings.values())) == 1:
                yield Mention(*match.span(), values.pop(), ("digits",))
            elif values and order is not None:
                yield Mention(*match.span(), readings[order], ("digits",))
            elif values:
                yield Mention(*match.span(), Value(match[0], match[0]), ("digits",))

    def find(self, text: str) -> list[Mention]:
        return sorted([*self._worded(text), *self._numeric(text)])

    def parse(self, typed: str) -> Value | None:
        if re.fullmatch(r"[1-7]\d{4}", typed):  # Excel's count of days, in a cell without a format.
            typed = (_EXCEL_EPOCH + timedelta(int(typed))).isoformat()
        if match := re.fullmatch(r"(\d{4})-(\d\d)", typed):
            return _iso(match[1], int(match[2]), None)
        if match := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", typed):
            return _iso(match[1], int(match[2]), int(match[3]))
        return super().parse(typed)
