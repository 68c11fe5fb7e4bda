"""Puts users' text into HTML safely, either through a template or as JSON."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from markupsafe import Markup

from ..escaping import printable

if TYPE_CHECKING:
    from jinja2 import Environment

# Markup, and the characters that `printable` escapes but JSON does not.
_UNSAFE_IN_HTML = re.compile(r"[<&\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def embedded_json(data: object) -> Markup:
    """JSON that stays plain text inside an element. A dataclass becomes an object."""
    text = json.dumps(data, default=vars, ensure_ascii=False, separators=(",", ":"))
    return Markup(_UNSAFE_IN_HTML.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _source(name: str) -> Markup:
    """The content of a script or a style sheet, which is not rendered as a template."""
    return Markup((files("hier_select.output.page") / "templates" / name).read_text("utf-8"))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # It is slow to import.

    def finalize(value: object) -> object:
        return printable(value) if type(value) is str else value

    return Environment(
        loader=PackageLoader("hier_select.output.page"),
        autoescape=True,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(source=_source, **values)
