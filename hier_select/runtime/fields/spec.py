"""A field: one column of the table to fill, as a recipe's `data.fields` describes it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ..errors import MAX_QUESTION_CHARACTERS, InputError, listing, unknown
from ..tables.rows import column_key
from ..text.ignore import compile_pattern

TYPES = ("date", "duration", "money", "number", "place", "name", "pattern")
MAX_FIELDS = 200
_KEYS = {"type": str, "question": str, "several": bool, "pattern": str}


@dataclass(frozen=True)
class FieldSpec:
    """A field's name and type. Without a `question`, the name asks it."""

    name: str
    type: str
    question: str | None = None
    several: bool = False  # A document may have more than one value.
    pattern: str | None = None  # A regular expression, for the type `pattern`.

    def __post_init__(self) -> None:
        where = f"The field {self.name!r}"
        if not self.name.strip():
            raise InputError("A field needs a name.")
        if self.type not in TYPES:
            raise InputError(f"{where}: {unknown('type', self.type, TYPES)}")
        if len(self.asks) > MAX_QUESTION_CHARACTERS:
            raise InputError(f"{where} has a question past {MAX_QUESTION_CHARACTERS:,} characters.")
        if (self.type == "pattern") != bool(self.pattern):
            raise InputError(f"{where} needs both `type: pattern` and `pattern`, or neither.")
        try:
            compile_pattern(self.pattern or "")
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    @property
    def asks(self) -> str:
        """All the words that describe the field."""
        return f"{self.name} {self.question or ''}".replace("_", " ").strip()

    def to_dict(self) -> dict[str, str | bool]:
        """The field's keys in a recipe."""
        return {key: value for key, value in asdict(self).items() if value and key != "name"}


def _spec(name: object, given: object) -> FieldSpec:
    if isinstance(name, bool):
        raise InputError("YAML reads yes, no, on and off as booleans, so put them in quotes.")
    given = {"type": given} if isinstance(given, str) else given
    if not isinstance(given, Mapping) or not given.get("type"):
        raise InputError(f"The field {name!r} needs a type: one of {listing(TYPES)}.")
    keys = {key: value for key, value in given.items() if value is not None}
    for key, value in keys.items():
        if key not in _KEYS:
            raise InputError(f"The field {name!r}: {unknown('key', key, _KEYS)}")
        if not isinstance(value, _KEYS[key]):
            wanted = "true or false" if _KEYS[key] is bool else "a text"
            raise InputError(f"The field {name!r}: {key} is {wanted}, not {value!r:.60}.")
    return FieldSpec(str(name).strip(), **keys)


def parse_fields(given: object) -> list[FieldSpec]:
    """Check a recipe's `data.fields`, and return its fields in order."""
    if not isinstance(given, Mapping) or not 0 < len(given) <= MAX_FIELDS:
        raise InputError(
            f"Give 1 to {MAX_FIELDS} fields with their types, as in {{Governing law: place}}."
        )
    specs = [_spec(name, keys) for name, keys in given.items()]
    if len({column_key(spec.name) for spec in specs}) < len(specs):
        raise InputError("The fields' names must differ in more than case or spaces.")
    return specs
