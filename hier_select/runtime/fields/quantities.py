"""The types `number`, `money` and `duration`, which are all numbers with or without a unit."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from .base import FieldType, Mention, Value, lower, one_of, word_spans, words_of
from .language import calendar_words, locales, spelled_number

_WORD = re.compile(r"[^\W\d_]+")
_NEXT_WORD = re.compile(r"[\s-]{1,9}[^\W\d_]+")
_DIGITS = r"\d{1,3}(?:,\d\d)+,\d{3}(?:\.\d+)?|\d{1,3}(?:[%s]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)?"
_THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # It could be a thousands separator too.
_IN_BRACKETS = re.compile(r"[\s-]{0,9}\( ?")
_CLOSING = re.compile(r"(?:st|nd|rd|th)? ?\)")
_PERCENT = re.compile(r"\)? ?%\)?|\)?\s{1,9}(?:per ?cent|pct)\b(?: ?\([\d.]+ ?%\))?", re.IGNORECASE)
_SHORT_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mln": 6, "b": 9, "bn": 9, "bln": 9}
_LONGEST_NUMBER = 30  # characters of digits, or words

# CLDR has no plain or abbreviated names, since most are shared by several currencies.
_CURRENCY_WORDS = {
    "dollar": "$", "dollars": "$", "dlr": "$", "dlrs": "$", "us$": "USD", "u.s. dollars": "USD",
    "pounds": "GBP", "pounds sterling": "GBP", "sterling": "GBP", "stg": "GBP", "yen": "JPY",
    "yuan": "CNY", "rmb": "CNY", "rupees": "INR", "rs.": "INR", "c$": "CAD", "s$": "SGD",
}  # fmt: skip
_UNITS = {"hour": ("hours", 1), "day": ("days", 1), "week": ("days", 7), "month": ("months", 1),
          "year": ("months", 12)}  # fmt: skip
_QUALIFIERS = (
    "additional|business|calendar|consecutive|contract|full|further|more|successive|working"
)
_OTHER_UNITS = ("anniversary", "annual", "annually", "yearly", "monthly", "perpetual",
                "perpetually", "perpetuity", "indefinite", "indefinitely")  # fmt: skip
_REACH = 90  # characters before a unit, in which its number is looked for
_PERIODIC = regex.compile(
    r"\b(?:(?P<unit>year|month|week)[\s-]+to[\s-]+(?P=unit)|(?P<unit>year|month)ly|annual(?:ly)?"
    rf"|(?:an?(?:\s+(?:{_QUALIFIERS}))+|another)\s+(?P<unit>year|month|week)"
    r"|(?P<endless>perpetu(?:al|ally|ity)|indefinite(?:ly)?))\b"
)


class Amount(NamedTuple):
    """A number in a text, in digits, in words, or in both as in "sixty (60)"."""

    start: int
    end: int
    number: Decimal
    form: str


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


class Numbers(FieldType):
    """Numbers in digits or words, as plain decimals: 1234.5, or 8.6%."""

    def __init__(self, language: str) -> None:
        from babel.numbers import get_decimal_symbol

        self.language = language
        self.decimal = get_decimal_symbol(locales(language)[-1])
        separators = ",.'’" + " " * (self.decimal == ",")
        self.digits = re.compile(rf"(?=\d)(?<!\d)(?<!\d[.,])(?:{_DIGITS % separators})(?![.,]?\d)")
        self.scales = dict(_SHORT_SCALES)
        for locale in locales(language):
            for formats in locale.compact_decimal_formats.values():
                for size, pattern in (pair for own in formats.values() for pair in own.items()):
                    word = "".join(_WORD.findall(pattern.pattern)).lower()
                    if len(word) > 1 or not word.isascii():
                        self.scales[word] = len(size) - pattern.pattern.count("0")
        words = one_of(word for word in self.scales if len(word) > 1)
        self.scale = re.compile(rf"\s{{0,9}}({words})\b|([kmb])\b")

    def _in_digits(self, text: str) -> Iterator[Amount]:
        from price_parser.parser import parse_number

        for match in self.digits.finditer(text):
            digits, end = re.sub("['’ ]", "", match[0]), match.end()
            if len(digits) > _LONGEST_NUMBER:
                continue
            last = max(digits.rfind(","), digits.rfind("."))
            decimal = digits[last] if last > 0 and digits.count(digits[last]) == 1 else None
            if _THREE_DECIMALS.fullmatch(digits):
                decimal = self.decimal
            number = Decimal(digits) if last < 0 else parse_number(digits, decimal)
            if number is not None and (scale := self.scale.match(text, end)):
                number, end = number.scaleb(self.scales[scale[1] or scale[2]]), scale.end()
            if number is not None:
                yield Amount(match.start(), end, number, "digits")

    def _in_words(self, text: str) -> Iterator[Amount]:
        words = (word for word in words_of(text) if word not in self.scales)
        done = 0
        for start, end in word_spans(text, (w for w in words if spelled_number(w, self.language))):
            if start < done:
                continue
            misses, found = 0, None
            # One word that spells nothing yet is passed over, as "and" is in "hundred and five".
            for _ in range(_LONGEST_NUMBER):
                if spelled := spelled_number(" ".join(text[start:end].split()), self.language):
                    found, done, misses = spelled, end, 0
                elif (misses := misses + 1) > 1:
                    break
                if not (word := _NEXT_WORD.match(text, end)):
                    break
                end = word.end()
            if found:
                number, end = Decimal(found[0]), done
                if scale := self.scale.match(text, end):
                    number, end = number.scaleb(self.scales[scale[1]]), scale.end()
                yield Amount(start, end, number, "ordinal" if found[1] else "words")

    def amounts(self, text: str) -> list[Amount]:
        """The numbers of a lower-case text, in order."""
        found: list[Amount] = []
        for amount in sorted([*self._in_digits(text), *self._in_words(text)]):
            last = found[-1] if found else None
            if (
                last
                and last.form != amount.form
                and _IN_BRACKETS.fullmatch(text, last.end, amount.start)
                and (closed := _CLOSING.match(text, amount.end))
            ):
                form = "ordinal" if last.form == "ordinal" else "both"
                found[-1] = Amount(last.start, closed.end(), amount.number, form)
            else:
                found.append(amount)
        return found

    def find(self, text: str) -> list[Mention]:
        text = lower(text)
        mentions: list[Mention] = []
        for start, end, number, form in self.amounts(text):
            if form == "ordinal" or (mentions and start < mentions[-1].end):
                continue
            if regex.fullmatch(r"[\s(]?[-−]", text[max(0, start - 2) : start]):
                start, number = start - 1, -number
            percent = _PERCENT.match(text, end)
            if percent and "(" not in percent[0] and text[percent.end() - 1] == ")":
                end = percent.end() - 1
            elif percent:
                end = percent.end()
            value = _plain(number) + "%" * bool(percent)
            traits = (form, "percent" if percent else f"size {number.adjusted()}")
            mentions.append(Mention(start, end, Value(value, value), traits))
        return mentions

    def matches(self, cell: Value, found: Value) -> bool:
        if found.key.endswith("%"):  # Excel keeps 8.6% as 0.086.
            number = found.key[:-1]
            return cell.key in (found.key, number, _plain(Decimal(number) / 100))
        return cell.key == found.key


class Money(Numbers):
    """Amounts of money, as a number and an ISO 4217 code: 1234.5 USD."""

    def __init__(self, language: str) -> None:
        from babel.numbers import get_currency_name, get_territory_currencies

        super().__init__(language)
        own = locales(language)
        used = {
            code for land in map(str, own[0].territories) for code in get_territory_currencies(land)
        }
        used -= {"XXX"}
        self.names = dict(_CURRENCY_WORDS)
        self.symbols = {
            code: code for code in used
        }  # These keep their case, since "all" is a word.
        for locale in own:
            for code in sorted(used):
                names = (get_currency_name(code, count, locale) for count in (1, 2))
                self.names |= {name.lower(): code for name in names if name != code}
                if not (symbol := locale.currency_symbols.get(code, code)).isalpha():
                    self.names[symbol.lower()] = code
                elif len(symbol) > 1 or not symbol.isascii():
                    self.symbols[symbol] = code
        self.names |= {code.lower(): code for code in ("USD", "EUR", "GBP", "CHF", "JPY")}
        currency = f"((?i:{one_of(self.names)})|{one_of(self.symbols)})".replace(r"\ ", r"\s+")
        self.before = regex.compile(rf"(?r)(?<!\p{{L}}){currency}\s{{0,3}}")
        self.after = regex.compile(rf"(?:[.,]-+|(?<=Mio|Mrd)\.)?\s{{0,9}}{currency}(?![\p{{L}}\d])")

    def _code(self, written: str) -> str:
        code = self.symbols.get(written) or self.names[" ".join(lower(written).split())]
        return self.names.get(code, code)  # "Dollars" are whatever $ is in this language.

    def find(self, text: str) -> list[Mention]:
        mentions: list[Mention] = []
        for start, end, number, form in self.amounts(lower(text)):
            before = self.before.match(text, max(0, start - 30), start)
            after = self.after.match(text, end)
            if before and mentions and before.start() < mentions[-1].end:
                before = None  # It is the unit of the amount before.
            # In "$5 CAD" the code says which dollar it is.
            if before and after and self._code(before[1]) != self.names["$"]:
                after = None
            if form != "ordinal" and (currency := after or before):
                value = f"{_plain(number)} {self._code(currency[1])}"
                span = before.start() if before else start, after.end() if after else end
                traits = (form, f"size {number.adjusted()}")
                mentions.append(Mention(*span, Value(value, value), traits))
        return mentions

    def parse(self, typed: str) -> Value | None:
        numbers = super().find(typed)
        return super().parse(typed) or (numbers[0].value if numbers else None)

    def matches(self, cell: Value, found: Value) -> bool:
        return cell.key in (found.key, found.key.split()[0])


def _duration(number: Decimal, unit: str, qualifier: str = "") -> Value:
    base, factor = _UNITS[unit]
    text = f"{_plain(number)} {qualifier}{unit}{'s' * (number != 1)}"
    return Value(text, f"{_plain(number * factor)} {base}")


class Durations(Numbers):
    """Lengths of time, in the text's unit: 30 days, 1 year, 10 business days, or perpetual."""

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self.units = {
            name.lower(): unit
            for words in calendar_words(language)
            for unit in _UNITS
            for name in words[unit]
            if len(name) > 1 or not name.isascii()
        } | {"yrs": "year", "mos": "month", "wks": "week"}
        self.unit = re.compile(
            rf"(?:st|nd|rd|th)?\)?[\s-]{{0,9}}((?:(?:{_QUALIFIERS})[\s,-]{{1,9}}){{0,3}})"
            rf"(?:({one_of(self.units)})|(?:annual\s+)?anniversary)(?![a-z])"
        )

    def _counted(self, text: str) -> Iterator[Mention]:
        last = None
        for start, end, number, form in self.amounts(text):
            if not (match := self.unit.match(text, end)):
                continue
            is_ordinal = form == "ordinal" or match[0].startswith(("st", "nd", "rd", "th"))
            if is_ordinal and match[2]:  # "The 8th day of May" is a date.
                continue
            unit = self.units[match[2]] if match[2] else "year"
            qualifier = "business " if re.search("business|working", match[1]) else ""
            value = _duration(number, unit, qualifier)
            start -= text[start - 1 : start] == "(" and match[0].startswith(")")
            traits = (form, unit if match[2] else "anniversary", value.key, *match[1].split())
            mention = Mention(start, match.end(), value, traits)
            is_next = last and text[last.end : start].strip(", ") in ("", "and")
            if last and is_next and (last.traits[1], unit) == ("year", "month"):
                months = Decimal(last.value.key.split()[0]) + number
                yield Mention(last.start, mention.end, _duration(months, unit), ("sum",))
            yield (last := mention)

    def _uncounted(self, text: str) -> Iterator[Mention]:
        for match in _PERIODIC.finditer(text):
            value = _duration(Decimal(1), match["unit"] or "year")
            if match["endless"]:
                value = Value("perpetual", "perpetual")
            yield Mention(match.start(), match.end(), value, ("doubtful", match[0][:6], value.key))

    def find(self, text: str) -> list[Mention]:
        text = lower(text)
        windows: list[list[int]] = []  # Reading only the text before each unit saves most work.
        for start, end in word_spans(text, [*self.units, *_OTHER_UNITS]):
            if windows and start - _REACH <= windows[-1][1]:
                windows[-1][1] = end
            else:
                windows.append([max(0, start - _REACH), end])
        return sorted(
            mention._replace(start=start + mention.start, end=start + mention.end)
            for start, end in windows
            for find in (self._counted, self._uncounted)
            for mention in find(text[start:end])
        )

    def parse(self, typed: str) -> Value | None:
        if re.fullmatch(r"\d{1,9}", typed):  # The column's heading has the unit.
            return Value(typed, typed)
        return super().parse(re.sub(r"(?i)^an?(?= (?:year|month|week|day))", "1", typed))

    def matches(self, cell: Value, found: Value) -> bool:
        return cell.key == found.key or (cell.key.isdigit() and cell.key == found.text.split()[0])
