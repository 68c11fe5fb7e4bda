"""Counts the words of training texts, for a model that has no pretrained tokenizer."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..runtime.examples import batches
from ..runtime.text.ignore import Hidden
from ..runtime.text.normalise import normalise
from ..runtime.text.options import TextOptions
from ..runtime.text.sentences import visible
from ..runtime.text.words import LETTER, word_backend
from ..utils.processes import forked_map, training_workers

_ADDRESS_OR_NUMBER = re.compile(r"[\d@]|://|www\.")
_TERM = re.compile(r"[('\"]*[a-z]+\d{1,3}[.,!?:;)'\"]*")  # Such as "mp3" or "e404".
# Two or three capitalised words within a sentence, as in "to Ann Lee" and "at 17 Elm Close".
_NAME = re.compile(r" [A-ZÀ-Þ](?<=[a-zß-ÿ\d,] .)[a-zß-ÿ]++(?: [A-ZÀ-Þ][a-zß-ÿ]++){1,2}")


class _Chunks(NamedTuple):
    """The runs of non-spaces in some texts. Each distinct one is then tokenised only once."""

    counts: Counter[str]
    shared: set[str]  # Those that two texts or more have.
    names: set[str]

    @classmethod
    def of(cls, texts: list[str], options: TextOptions) -> "_Chunks":
        counts: Counter[str] = Counter()
        in_first_text: dict[str, int] = {}  # Each chunk's count in the first text that has it.
        names: set[str] = set()
        for text in texts:
            source = Hidden([text], options.ignore).remove(0, len(text)) if options.ignore else text
            counts.update(visible(normalise(source).text, options.backslash_escapes).split())
            in_first_text.update(islice(reversed(counts.items()), len(counts) - len(in_first_text)))
            names.update(_NAME.findall(text))
        return cls(counts, {own for own, n in counts.items() if n > in_first_text[own]}, names)

    def add(self, other: "_Chunks") -> None:
        self.shared.update(other.shared, other.counts.keys() & self.counts.keys())
        self.counts.update(other.counts)
        self.names.update(other.names)


def count_words(
    texts: Iterable[str], options: TextOptions, every_script: bool = False
) -> Counter[str]:
    """Counts the tokens of training texts, for a vocabulary that others may get to read.

    The commonest come first, and ties are in alphabetical order, so the order spells out no text.
    A token that only one text has is left out if it may identify someone: if it is part of a
    number, a mail address, a URL, or a name of several words.
    """
    chunks, count_batch = _Chunks(Counter(), set(), set()), partial(_Chunks.of, options=options)
    for part in forked_map(count_batch, batches(texts, len), training_workers()):
        chunks.add(part)
    backend = word_backend([], every_script)
    counts: Counter[str] = Counter()
    shared, personal = set(), set(LETTER.findall(normalise(" ".join(chunks.names)).text))
    for chunk, count in chunks.counts.items():
        if chunk.isascii() and chunk.isalpha():
            words = [chunk]
        elif chunk.isascii() and chunk[-1] in ".,!?:;)" and chunk[:-1].isalpha():
            words = [chunk[:-1], chunk[-1]]
        else:
            normalised = backend.normalizer.normalize_str(chunk)
            words = [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(normalised)]
            if _ADDRESS_OR_NUMBER.search(chunk) and not _TERM.fullmatch(chunk):
                personal.update(word for word in words if len(word) > 1)
        for word in words:
            counts[word] += count
        if chunk in chunks.shared:
            shared.update(words)
    kept = sorted(counts.keys() - (personal - shared))
    return Counter(
        {word: counts[word] for word in sorted(kept, key=counts.__getitem__, reverse=True)}
    )
