"""The error for a user's mistake, and the limits past which input is refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

MAX_DOCUMENT_CHARACTERS = 5_000_000
MAX_QUESTION_CHARACTERS = 5000
MAX_BAG_INSTANCES = 1_000_000
MAX_LABELS = 10_000


class InputError(ValueError):
    """Something that the user can mend. The message names the cause and the fix.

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
    """An error that lists what is there, with the nearest name first."""
    names = list(known)
    close = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Available: {listing(names) or 'none'}.")


def missing_file(path: Path) -> InputError:
    """An error that lists the files in the nearest folder that exists."""
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    beside = sorted(item.name for item in folder.iterdir() if not item.name.startswith("."))
    return InputError(f"{path} was not found. In {folder}: {unknown('file', path.name, beside)}")


@contextmanager
def memory_errors(advice: str) -> Iterator[None]:
    """Turns running out of memory, on any device, into a message that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
            raise InputError(f"The run is out of memory. {advice}") from None
        raise
