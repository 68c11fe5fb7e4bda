"""A language's words for months, units, numbers and currencies, from the libraries that keep them.

Months, units of time and date order come from dateparser, number words from text2num, and the
rest from Unicode's CLDR by way of Babel. English is understood beside every other language.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from babel import Locale

_SPELLED = ("da", "de", "en", "es", "fr", "it", "nl", "pt")  # The languages of text2num.
_DIGITS = re.compile(r"(\d+)(\D{0,4})")

STOP_WORDS = frozenset(
    """a about above after all also among amongst an and any are as at be been before being below
    between both but by can did do does each either for from had has have he her here his how i if
    in into is it its many may more much must neither no nor not of on or our per shall she should
    since so such than that the their then there these they this those through to under unless
    until upon was we were what when where whereas whether which while who whom whose why will with
    within without would you your""".split()  # noqa: SIM905
)


def base_of(language: str) -> str:
    """The language without its region: `en` for `en-GB`."""
    return re.split("[-_]", language.lower())[0]


@cache
def locales(language: str) -> list["Locale"]:
    """English, and then the language itself if CLDR has it."""
    from babel import Locale, UnknownLocaleError

    for code in (language.replace("-", "_"), base_of(language)):
        try:
            return [Locale("en"), Locale.parse(code)]
        except (UnknownLocaleError, ValueError):
            continue
    return [Locale("en")]


@cache
def calendar_words(language: str) -> list[dict[str, Any]]:
    """dateparser's data for English and for the language. Its keys are English words."""
    from dateparser.data.languages_info import language_order
    from dateparser.languages.loader import default_loader

    base = {"no": "nb"}.get(base_of(language), base_of(language))
    codes = dict.fromkeys(["en", base if base in language_order else "en"])
    return [default_loader.get_locale(code).info for code in codes]


@cache
def day_comes_first(language: str) -> bool | None:
    """Whether 04/05/2022 is 4 May. None for English without a region, which has both orders."""
    locale = locales(language)[-1]
    if locale.language == "en" and not locale.territory:
        return None
    pattern = locale.date_formats["short"].pattern
    return None if pattern.startswith("y") else pattern.index("d") < pattern.index("M")


@lru_cache(maxsize=100_000)
def spelled_number(words: str, language: str) -> tuple[int, bool] | None:
    """The number that lower-case `words` spell, and whether it is an ordinal."""
    from text_to_num import alpha2digit

    for code in dict.fromkeys([base_of(language), "en"]):
        if code in _SPELLED and (match := _DIGITS.fullmatch(alpha2digit(words, code, 0))):
            return None if match[2].startswith((" ", "-")) else (int(match[1]), bool(match[2]))
    return None
