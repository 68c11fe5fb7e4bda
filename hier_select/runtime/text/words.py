"""The word tokenizer, for models that have no pretrained tokenizer."""

from collections.abc import Iterable

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from .options import PAD, UNK

MAX_SENTENCE_WORDS = 100
MAX_PASSAGE_WORDS = 2000  # in a line or a paragraph
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_MORE_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[^\W{_UNSPACED}]+"
# A rationale's words are runs of letters and apostrophes, or single ideographs or symbols.
LETTER = regex.compile(_LETTERS)
OWN_WORD = regex.compile(rf"[{_UNSPACED}\p{{So}}]")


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
