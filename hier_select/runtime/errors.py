"""The error for a user's mistake, and the limits past which input is refused."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_DOCUMENT_CHARACTERS = 5_000_000
MAX_QUESTION_CHARACTERS = 5000
MAX_BAG_INSTANCES = 1_000_000
MAX_LABELS = 10_000


class InputError(ValueError):
    """A problem that the user can fix. The message names the cause and the fix.

    Example:
        try:
            hier_select.predict("out/reviews", "new.csv")
        except hier_select.InputError as error:
            print(error)
    """


def listing(names: Iterable[object], most: int = 150) -> str:
    """The first `most` names. A long one loses its middle, since a path ends in what matters."""
    texts = [str(name) for name in names]
    shown = [text if len(text) <= 100 else f"{text[:45]}...{text[-50:]}" for text in texts[:most]]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(shown) + more


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for an unknown name, which suggests the closest one and lists them all."""
    names = list(known)
    close = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Available: {listing(names) or 'none'}.")
