"""Progress bars, which show the time left, for the long steps of a fit."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from ..data.corpus import Corpus
from ..data.token_rows import encoded_rows
from ..recipe import Recipe
from ..runtime.engine import Network
from ..runtime.examples import Example
from ..runtime.ragged import distinct
from ..runtime.text.encoder import Encoded, TextEncoder

Item = TypeVar("Item")
_SEQUENCES_A_CALL = 256


def progress(
    items: Iterable[Item], name: str, is_quiet: bool | None, total: int | None = None
) -> Iterable[Item]:
    # With None, tqdm hides the bar where there is no terminal.
    return tqdm(items, name, total, leave=False, disable=is_quiet or None)


def encode_with_progress(
    rows: Corpus, encoder: TextEncoder, recipe: Recipe
) -> Iterable[tuple[Example, Encoded]]:
    return progress(encoded_rows(rows, encoder), "Reading", recipe.run.disable_tqdm, len(rows))


def embed_with_progress(
    embed: Network, sequences: list[np.ndarray], is_quiet: bool | None
) -> np.ndarray:
    """A vector for each sequence of tokens. Equal sequences are encoded once."""
    different, places = distinct(sequences)
    sizes = np.array([len(sequence) for sequence in different])
    order, parts = np.argsort(sizes, kind="stable"), []  # Similar lengths need less padding.
    options = {"unit": " tokens", "unit_scale": True, "disable": is_quiet or None}
    with tqdm(desc="Encoding", total=int(sizes.sum()), leave=False, **options) as bar:
        for part in np.split(order, range(_SEQUENCES_A_CALL, len(order), _SEQUENCES_A_CALL)):
            parts.append(embed([different[number] for number in part])[0])
            bar.update(int(sizes[part].sum()))
    return np.concatenate(parts)[np.argsort(order)[places]]
