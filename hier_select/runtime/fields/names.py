"""The types `name` and `place`. Their candidates are runs of capitalised words."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache

import regex

from .base import FieldType, Mention, Value, fold
from .language import STOP_WORDS, locales

_LINKS = "&|and|of|for|the|de|del|della|der|des|di|du|da|la|le|van|von|und|et|y|bin|al"
_WORD = r"(?:\p{Lu}|\p{Ll}{1,2}-?\p{Lu}|\d{1,4}-?\p{Lu}|\p{Ll}+\.com\b)(?:[\w+¢!]|[-'’&./]\w)*+\.?"
_SPACE = r"(?: {1,3}| {0,9}\n {0,9})"
_SHORT_FORMS = {
    "incorporated": "inc", "corporation": "corp", "limited": "ltd", "company": "co", "and": "",
}  # fmt: skip
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "messrs", "sir", "dear"}
_PIECE = regex.compile(r"\([^()]*\)|[^\s,()]+|[,\n]")
_LOWER_WORD = regex.compile(r"\b\p{Ll}+\b")
_ALIAS = re.compile(r"""\((?:[^()]*["“”][^()]*(?:\)|$)|[^()]*\)[\s.;]*$)""")
_LONGEST_NAME = 12  # words
_MOST_PARTS = 4
_KEPT_MENTIONS = 3  # A name is read where it is first given, and where it is last.

_PLACE_WORD = regex.compile(r"\p{Lu}[\p{L}\p{M}]*")
_ANY_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_NEXT_WORD = regex.compile(r"[\s'’.&-]{1,9}[\p{L}\p{M}]+")
_UNLISTED = regex.compile(
    r"\b(?:in|at|of|near|from|to)\s+(\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+){0,2})"
)
_PLACE_ALIASES = {
    "USA": "United States", "U S A": "United States", "U S": "United States",
    "UK": "United Kingdom", "U K": "United Kingdom", "Great Britain": "United Kingdom",
    "PRC": "China", "P R C": "China", "Korea": "South Korea", "Republic of Korea": "South Korea",
    "UAE": "United Arab Emirates", "Holland": "Netherlands", "Turkey": "Türkiye",
    "Washington D C": "District of Columbia", "Washington DC": "District of Columbia",
    "English": "England", "Scots": "Scotland", "Scottish": "Scotland", "Swiss": "Switzerland",
    "German": "Germany", "French": "France", "Dutch": "Netherlands", "Italian": "Italy",
    "Spanish": "Spain", "Swedish": "Sweden", "Irish": "Ireland", "Israeli": "Israel",
    "Japanese": "Japan", "Chinese": "China",
}  # fmt: skip


@cache
def _legal_forms() -> frozenset[str]:
    """Endings such as Inc and GmbH, without their dots."""
    from cleanco.termdata import terms_by_type

    terms = (term.replace(".", "") for own in terms_by_type.values() for term in own)
    return frozenset({term for term in terms if term.isalpha()} - STOP_WORDS | {"na", "se", "kk"})


@lru_cache(maxsize=100_000)
def _name(text: str) -> Value:
    text = " ".join(text.split())
    words = fold(text.replace(".", " ")).split()
    words = words[len(words) > 1 and words[0] in ("the", *_TITLES) :]
    return Value(text, "".join(_SHORT_FORMS.get(word, word) for word in words))


def _is_form(word: str) -> bool:
    return word.replace(".", "").lower() in _legal_forms()


def _parts(run: str) -> Iterator[list[regex.Match[str]]]:
    """Cut a run of words wherever a name might end. An empty part is where none can go on."""
    part: list[regex.Match[str]] = []
    for piece in _PIECE.finditer(run):
        word, last = piece[0], part[-1][0] if part else ""
        plain = word.lower().rstrip(".")
        is_link = bool(re.fullmatch(_LINKS, word.lower())) or word in ",\n" or word[0] == "("
        is_stop = not is_link and (plain in _TITLES or (plain in STOP_WORDS and len(word) > 1))
        is_stop = is_stop and not (len(plain) == 1 or plain in ("may", "will"))
        ends_sentence = last.endswith(".") and len(last) > 2
        changes_case = min(len(last), len(word)) > 3 and last.isupper() != word.isupper()
        may_end = _is_form(last) or ends_sentence or (changes_case and not _is_form(word))
        if part and (is_link or is_stop or may_end):
            yield part
            part = []
        if is_stop:
            yield []
        elif not is_link:
            part.append(piece)
    if part:
        yield part


@lru_cache(maxsize=50_000)
def _names_in(run: str) -> list[Mention]:
    """The names that a run of capitalised words may hold: up to four neighbouring parts."""
    parts, found = list(_parts(run)), []
    for first in range(len(parts)):
        words: list[str] = []
        if first and parts[first - 1] and len(parts[first]) == 1 and _is_form(parts[first][0][0]):
            continue
        for last, part in enumerate(parts[first : first + _MOST_PARTS], first):
            words += [piece[0] for piece in part]
            if not part or len(words) > _LONGEST_NAME:
                break
            if all(map(_is_form, words)) or len("".join(words)) < 3:
                continue
            start, end = parts[first][0].start(), part[-1].end()
            has_form = _is_form(words[-1])
            if words[-1].endswith(".") and words[-1].count(".") == 1:
                end -= not has_form or len(words[-1]) > 5 or words[-1][:-1] in ("LLC", "AG", "LP")
            text = run[start:end]
            following = parts[last + 1] if last + 1 < len(parts) else []
            flags = {
                "legal form": has_form,
                "form inside": any(map(_is_form, words[:-2])) or (_is_form(words[0])),
                "form follows": bool(following) and _is_form(following[0][0]),
                "cut left": first > 0 and bool(parts[first - 1]),
                "cut right": bool(following),
                "joined": bool(re.search(r"(?i)\sand\s", text)),
                "two lines": "\n" in text,
                "two sentences": bool(re.search(r"\w{3}\.\s+\w{4}", text)),
                "capitals": text.isupper(),
                "initial": bool(re.search(r"\b[A-Z]\. ", text)),
                "one word": len(words) == 1,
            }
            traits = (*filter(flags.get, flags), f"{min(len(words), 6)} words")
            found.append(Mention(start, end, _name(text), traits))
    return found


class Names(FieldType):
    """Names of people and organisations, as the document spells them."""

    def __init__(self) -> None:
        forms = "|".join(sorted(_legal_forms(), key=lambda form: (-len(form), form)))
        form = rf"(?:,?{_SPACE}|,)(?=\p{{Lu}}|plc|inc|ltd|l[il]|[a-z]\.)(?:(?i:{forms})\b\.?|(?:\p{{L}}\.){{1,3}}\p{{L}}\b\.?)(?![-\w])"  # noqa: E501
        link = rf"(?:(?:{_LINKS}|\(\p{{Lu}}[\w. ]{{1,20}}\)){_SPACE}){{0,2}}"
        self.run = regex.compile(rf"\b{_WORD}(?:{_SPACE}{link}{_WORD}|{form}){{0,40}}")

    def find(self, text: str) -> list[Mention]:
        common = set(_LOWER_WORD.findall(text))
        by_key: dict[str, list[tuple[int, Mention]]] = {}
        for run in self.run.finditer(text):
            offset = run.start()
            for name in _names_in(run[0]):
                by_key.setdefault(name.value.key, []).append((offset, name))
        first_words = Counter[str]()
        for places in by_key.values():
            first_words[places[0][1].value.text.split()[0].lower()] += len(places)
        mentions = []
        for places in by_key.values():
            words = fold(places[0][1].value.text).split()
            ordinary = sum(word in common for word in words if not _is_form(word))
            is_ordinary = ordinary == sum(not _is_form(word) for word in words)
            if is_ordinary and len(words) == 1:
                continue
            first = first_words[places[0][1].value.text.split()[0].lower()]
            own = (
                "ordinary words" if is_ordinary else "some ordinary" if ordinary else "no ordinary",
                f"named {len(places).bit_length()}",
                f"first word {first.bit_length()}",
            )
            if len(places) > _KEPT_MENTIONS:
                places = [*places[: _KEPT_MENTIONS - 1], places[-1]]
            for offset, (start, end, value, traits) in places:
                mentions.append(Mention(offset + start, offset + end, value, traits + own))
        return sorted(mentions)

    def parse(self, typed: str) -> Value | None:
        """A cell may add a short name in brackets: Acme Inc. ("Seller")."""
        alias = _ALIAS.search(typed)
        value = _name(typed[: alias.start() if alias else None].strip(" ,") or typed)
        return value if value.key else None


@cache
def _gazetteer(language: str) -> dict[str, tuple[Value, str]]:
    """Each folded spelling's place and kind: ISO 3166's countries and regions, and main cities."""
    import pycountry

    places: dict[str, tuple[Value, str]] = {}

    def add(spelling: str, name: str, kind: str) -> None:
        places[fold(spelling)] = Value(name, fold(name)), kind

    for region in pycountry.subdivisions:
        name = re.sub(r" (?:Shi|Sheng|SAR)$", "", re.split(r" [\[(]|,", region.name)[0])
        add(name, name, "region" if region.parent_code is None else "district")
    for locale in locales(language):
        for zone, names in locale.time_zones.items():
            city = names.get("city", zone.rpartition("/")[2].replace("_", " "))
            places.setdefault(fold(city), (Value(city, fold(city)), "city"))
    for country in pycountry.countries:
        names = [locale.territories.get(country.alpha_2, "") for locale in locales(language)]
        names = [re.split(r" SAR| \(", name)[0] for name in names if name] or [country.name]
        for spelling in (*names, country.name, getattr(country, "official_name", country.name)):
            add(spelling, names[-1], "country")
    for alias, name in _PLACE_ALIASES.items():
        places[fold(alias)] = places[fold(name)][0], "alias"
    for spelling in ("england and wales", "england wales"):  # One jurisdiction, typed either way.
        places[spelling] = Value("England and Wales", "england"), "region"
    return {key: place for key, place in places.items() if len(key) > 3 or place[1] == "alias"}


class Places(FieldType):
    """Countries, regions and cities. A place that no list has is found after a word like "in"."""

    def __init__(self, language: str) -> None:
        self.places = _gazetteer(language)
        self.beginnings = {
            key[: word.end()] for key in self.places for word in re.finditer(r"\S+", key)
        }
        self.fold = lru_cache(maxsize=50_000)(fold)

    def _listed(self, text: str, any_case: bool) -> Iterator[Mention]:
        done = 0
        for word in (_ANY_WORD if any_case else _PLACE_WORD).finditer(text):
            start, end = word.span()
            longest = None
            while start >= done and (key := self.fold(text[start:end])) in self.beginnings:
                if key in self.places:
                    value, kind = self.places[key]
                    longest = Mention(start, end, value, (kind,))
                if not (following := _NEXT_WORD.match(text, end)):
                    break
                end = following.end()
            if longest:
                done = longest.end
                yield longest

    def find(self, text: str) -> list[Mention]:
        mentions = list(self._listed(text, any_case=text.islower()))
        covered = {offset for m in mentions for offset in range(m.start, m.end)}
        common = set(_LOWER_WORD.findall(text))
        for match in _UNLISTED.finditer(text):
            key = self.fold(match[1])
            if covered.isdisjoint(range(*match.span(1))) and common.isdisjoint(key.split()):
                mentions.append(Mention(*match.span(1), Value(match[1], key), ("partial",)))
        return sorted(mentions)

    def parse(self, typed: str) -> Value | None:
        """The most exact place is typed first: Ontario, Canada."""
        first = typed if fold(typed) in self.places else typed.split(",")[0].strip()
        listed = next(self._listed(first, any_case=True), None)
        return listed.value if listed else Value(first, fold(first)) if fold(first) else None
