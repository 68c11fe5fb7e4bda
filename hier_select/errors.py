"""The error for a user's mistake, and the limits past which input is refused."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_DOCUMENT_CHARACTERS = 5_000_000
MAX_BAG_INSTANCES = 1_000_000
MAX_LABELS = 10_000


class InputError(ValueError):
    """Something the user can mend. The message names the cause and the fix."""


def listing(names: Iterable[object], most: int = 150) -> str:
    """Long names lose their middle, since a path ends in what matters."""
    shown = [n if len(n) <= 100 else f"{n[:45]}...{n[-50:]}" for n in map(str, names)]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error that lists what is there, with the nearest name first."""
    names = list(known)
    close = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Available: {listing(names) or 'none'}.")
