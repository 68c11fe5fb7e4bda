"""The word tokenizer, for models that have no pretrained tokenizer."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from .ignore import Hidden
from .normalise import normalise
from .options import PAD, UNK, TextOptions
from .sentences import visible

MAX_SENTENCE_WORDS = 100
MAX_PASSAGE_WORDS = 2000  # in a line or a paragraph
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_MORE_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[^\W{_UNSPACED}]+"
# A rationale's words are runs of letters and apostrophes, or single ideographs or symbols.
LETTER = regex.compile(_LETTERS)
OWN_WORD = regex.compile(rf"[{_UNSPACED}\p{{So}}]")
_ADDRESS_OR_NUMBER = re.compile(r"[\d@]|://|www\.")
_TERM = re.compile(r"[('\"]*[a-z]+\d{1,3}[.,!?:;)'\"]*")  # Such as "mp3" or "e404".
# Two or three capitalised words within a sentence, as in "to Ann Lee" and "at 17 Elm Close".
_NAME = re.compile(r" [A-ZÀ-Þ](?<=[a-zß-ÿ\d,] .)[a-zß-ÿ]++(?: [A-ZÀ-Þ][a-zß-ÿ]++){1,2}")


def word_backend(words: Iterable[str], every_script: bool = False) -> Tokenizer:
    """Builds a tokenizer of lower-cased words, punctuation, and Chinese or Japanese characters.

    With `every_script`, the other scripts without spaces also have a token for each character.
    """
    letters = rf"[^\W{_UNSPACED}{_MORE_UNSPACED}]+" if every_script else _LETTERS
    # Contractions are split as in GloVe's vocabulary: "do n't", "it 's".
    token = rf"[a-z]+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|{letters}|\S"
    ids = {word: number for number, word in enumerate([PAD, UNK, *words])}
    backend = Tokenizer(models.WordLevel(ids, UNK))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace("’", "'")]
    )
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(token), "removed", invert=True)
    backend.add_special_tokens([PAD, UNK])
    backend.encode_special_tokens = True  # "[UNK]" in a user's text is ordinary text.
    return backend


def max_words(unit: str) -> int:
    """The most words in a sentence, line or paragraph. A longer one is cut in two."""
    return MAX_SENTENCE_WORDS if unit == "sentence" else MAX_PASSAGE_WORDS


def count_words(
    texts: Iterable[str], options: TextOptions, every_script: bool = False
) -> Counter[str]:
    """Counts the tokens of training texts, for a vocabulary that others may get to read.

    The commonest come first, and ties are in alphabetical order, so the order spells out no text.
    A token that only one text has is left out if it may identify someone: if it is part of a
    number, a mail address, a URL, or a name of several words.
    """
    chunks: Counter[str] = Counter()  # Runs of non-spaces, each of which is tokenised only once.
    in_first_text: dict[str, int] = {}  # Each chunk's count in the first text that has it.
    names: set[str] = set()
    for text in texts:
        source = Hidden([text], options.ignore).remove(0, len(text)) if options.ignore else text
        chunks.update(visible(normalise(source).text, options.backslash_escapes).split())
        in_first_text.update(islice(reversed(chunks.items()), len(chunks) - len(in_first_text)))
        names.update(_NAME.findall(text))
    backend = word_backend([], every_script)
    counts: Counter[str] = Counter()
    shared, personal = set(), set(LETTER.findall(normalise(" ".join(names)).text))
    for chunk, count in chunks.items():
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
        if count > in_first_text[chunk]:
            shared.update(words)
    kept = sorted(counts.keys() - (personal - shared))
    return Counter(
        {word: counts[word] for word in sorted(kept, key=counts.__getitem__, reverse=True)}
    )
