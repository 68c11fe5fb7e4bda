"""The types `name` and `place`. Their candidates are runs of capitalised words."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

from .base import FieldType, Mention, Value, fold, words_of
from .language import STOP_WORDS, locales

_LINKS = "&|and|of|for|the|de|del|della|der|des|di|du|da|la|le|van|von|und|et|y|bin|al"
_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x2000))))}]"  # `re` has no \p{Lu}.
_WORD = rf"(?:(?:[a-z]{{1,2}}-?|\d{{1,4}}-?)?{_CAPITAL}|[a-z]+\.com\b)(?:[\w+¢!]|[-'’&./]\w)*+\.?"
_SPACE = r"(?: {1,3}| {0,9}\n {0,9})"
_SHORT_FORMS = {
    "incorporated": "inc", "corporation": "corp", "limited": "ltd", "company": "co", "and": "",
}  # fmt: skip
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "messrs", "sir", "dear"}
_PIECE = re.compile(r"\([^()]*\)|[^\s,()]+|[,\n]")
_ABBREVIATED = {"inc", "corp", "co", "ltd", "pty", "pte", "bhd"}
_AND = re.compile(r"\sand\s", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\w{3}\.\s+\w{4}")
_INITIAL = re.compile(r"\b[A-Z]\. ")
_ALIAS = re.compile(
    r"""\([^()]*["“”]|(?:\([^()]*\)[\s.;]*)+$|\([^()]*\)\s*\("""
    r"|\b[dfa]/?[bk]/?a\b|doing business as"
)
_LONGEST_NAME = 12  # words
_MOST_PARTS = 4
_KEPT_MENTIONS = 3  # A name is read where it is first given, and where it is last.

_PLACE_WORD = re.compile(rf"{_CAPITAL}(?<!\w.)[^\W\d_]*")
_ANY_WORD = re.compile(r"[^\W\d_]+")
_NEXT_WORD = re.compile(r"[\s'’.&-]{1,9}[^\W\d_]+")
_TITLED = rf"{_CAPITAL}[a-zß-ž]+\b"
_UNLISTED = re.compile(rf" (?:in|at|of|near|from|to)\s+({_TITLED}(?:[ -]{_TITLED}){{0,2}})")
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


@lru_cache(maxsize=100_000)
def _role(word: str) -> str:
    """What a piece of a run does: it links words, stops a name, is a legal form, or is a word."""
    plain = word.lower().rstrip(".")
    if word in ",\n" or word[0] in "(/" or word.isdigit() or re.fullmatch(_LINKS, word.lower()):
        return "link"
    if plain in _TITLES or (
        plain in STOP_WORDS and len(plain) > 1 and plain not in ("may", "will")
    ):
        return "stop"
    return "form" if plain.replace(".", "") in _legal_forms() else "word"


def _parts(run: str) -> list[list[re.Match[str]]]:
    """Cut a run of words wherever a name might end. An empty part is where none can go on."""
    parts: list[list[re.Match[str]]] = []
    last = ""  # The word before, if a name goes on from it.
    for piece in _PIECE.finditer(run):
        word = piece[0]
        role = _role(word)
        if role in ("link", "stop"):
            parts += [[]] * (role == "stop")
            last = ""
            continue
        changes_case = min(len(last), len(word)) > 3 and last.isupper() != word.isupper()
        if not last or (changes_case and role != "form"):
            parts.append([])
        parts[-1].append(piece)
        last = "" if role == "form" or (word[-1] == "." and len(word) > 2) else word
    return parts


@lru_cache(maxsize=50_000)
def _names_in(run: str) -> list[Mention]:
    """The names that a run of capitalised words may hold: up to four neighbouring parts."""
    parts, found = [[], *_parts(run), []], []
    for first in range(1, len(parts) - 1):
        if not parts[first] or (parts[first - 1] and _role(parts[first][0][0]) == "form"):
            continue
        words: list[str] = []
        for last, part in enumerate(parts[first : first + _MOST_PARTS], first):
            words += [piece[0] for piece in part]
            if not part or len(words) > _LONGEST_NAME:
                break
            forms = [_role(word) == "form" for word in words]
            start, end, word = parts[first][0].start(), part[-1].end(), words[-1]
            if word[-1] == "." and word.count(".") == 1:  # It may end the sentence, not the name.
                end -= not (forms[-1] and word[:-1].lower() in _ABBREVIATED)
            if all(forms) or end - start < 3:
                continue
            text, following = run[start:end], parts[last + 1]
            flags = {
                "legal form": forms[-1],
                "form inside": any(forms[:-2]) or (not forms[-1] and any(forms)),
                "form follows": following and _role(following[0][0]) == "form",
                "cut left": parts[first - 1],
                "cut right": following,
                "joined": last > first and _AND.search(text),
                "two lines": "\n" in text,
                "two sentences": last > first and _SENTENCE_END.search(text),
                "capitals": text.isupper(),
                "initial": _INITIAL.search(text),
                "one word": len(words) == 1,
            }
            traits = (*filter(flags.get, flags), f"{min(len(words), 6)} words")
            found.append(Mention(start, end, _name(text), traits))
    return found


@lru_cache(maxsize=100_000)
def _own_words(name: str) -> tuple[str, ...]:
    """A name's words in lower case, without its legal form."""
    return tuple(word.lower().strip(",.") for word in name.split() if _role(word) == "word")


class Names(FieldType):
    """Names of people and organisations, as the document spells them."""

    def __init__(self) -> None:
        ordered = sorted(_legal_forms(), key=lambda form: (-len(form), form))
        forms = "|".join(map(r"\.?".join, ordered))
        form = rf"(?:(?i:{forms})\b\.?)(?![-\w])"
        ending = rf"(?:,{_SPACE}?(?=[A-Z])|,?{_SPACE}(?=plc|inc\b|ltd|llc|limited ?\(|[a-z]\.))"
        link = rf"(?:(?:{_LINKS}|\d\d?|/|\([A-Z][\w. ]{{1,20}}\)){_SPACE}){{0,2}}"
        comma = r"(?:,(?= \w+ (?:&|and|AND) ))?"  # Sears, Roebuck and Co.
        more = rf"{comma}{_SPACE}{link}{_WORD}|{ending}{form}"
        self.run = re.compile(rf"\b{_WORD}(?:{more}){{0,40}}")

    def find(self, text: str) -> list[Mention]:
        common = words_of(text)
        by_key: dict[str, list[tuple[int, Mention]]] = {}
        for run in self.run.finditer(text):
            if run[0].lower() not in common:
                for name in _names_in(run[0]):
                    by_key.setdefault(name.value.key, []).append((run.start(), name))
        first_words = Counter[tuple[str, ...]]()
        for places in by_key.values():
            first_words[_own_words(places[0][1].value.text)[:1]] += len(places)
        companies = {
            _own_words(own[0][1].value.text)
            for own in by_key.values()
            if "legal form" in own[0][1].traits
        }
        mentions = []
        for places in by_key.values():
            name = places[0][1]
            words = _own_words(name.value.text)
            ordinary = sum(word in common for word in words)
            is_ordinary = ordinary == len(words)
            if is_ordinary and "one word" in name.traits:
                continue
            own: tuple[str, ...] = (
                "ordinary words" if is_ordinary else "some ordinary" if ordinary else "no ordinary",
                f"named {len(places).bit_length()}",
                f"first word {first_words[words[:1]].bit_length()}",
            )
            if words in companies and "legal form" not in name.traits:
                own += ("short name",)
            if len(places) > _KEPT_MENTIONS:
                places = [*places[: _KEPT_MENTIONS - 1], places[-1]]
            for offset, (start, end, value, traits) in places:
                mentions.append(Mention(offset + start, offset + end, value, traits + own))
        return sorted(mentions)

    def parse(self, typed: str) -> Value | None:
        """Read a typed name, without any short name in brackets: Acme Inc. ("Seller")."""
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
            if self.fold(word[0]) not in self.beginnings:
                continue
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
        for number, (exact, wider) in enumerate(pairwise(list(mentions)), 1):
            is_country = self.places.get(wider.value.key, ("", ""))[1] == "country"
            if is_country and text[exact.end : wider.start].strip() == ",":  # Nevada, USA
                mentions[number] = wider._replace(traits=("doubtful", "after a region"))
        covered = {offset for m in mentions for offset in range(m.start, m.end)}
        common = words_of(text)
        for match in _UNLISTED.finditer(text):
            key = self.fold(match[1])
            if covered.isdisjoint(range(*match.span(1))) and common.isdisjoint(key.split()):
                mentions.append(Mention(*match.span(1), Value(match[1], key), ("doubtful",)))
        return sorted(mentions)

    def parse(self, typed: str) -> Value | None:
        """Read a typed place. Of "Ontario, Canada" it takes the first, which is more exact."""
        first = typed if fold(typed) in self.places else typed.split(",")[0].strip()
        listed = next(self._listed(first, any_case=True), None)
        return listed.value if listed else Value(first, fold(first)) if fold(first) else None
