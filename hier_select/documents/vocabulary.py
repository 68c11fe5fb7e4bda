"""What a word is, for models without a pretrained tokenizer."""

from collections import Counter
from collections.abc import Iterable

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from .sentences import visible

PAD, UNK = "[PAD]", "[UNK]"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_MORE_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[^\W{_UNSPACED}]+"
# A rationale's words are runs of letters, with any apostrophes inside, and single signs.
LETTER = regex.compile(_LETTERS)
OWN_WORD = regex.compile(rf"[{_UNSPACED}\p{{So}}]")


def word_backend(vocabulary: Iterable[str], every_script: bool = False) -> Tokenizer:
    """Lower-cased words and single marks. Chinese and Japanese have a token for each sign.

    With `every_script`, so do the other scripts that are written without spaces.
    """
    letters = rf"[^\W{_UNSPACED}{_MORE_UNSPACED}]+" if every_script else _LETTERS
    # Contractions part as in GloVe's vocabulary: "do n't", "it 's".
    token = rf"[a-z]+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|{letters}|\S"
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(vocabulary)}, UNK))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace("’", "'")]
    )
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(token), "removed", invert=True)
    return backend


def count_words(
    texts: Iterable[str], backslash_escapes: bool = False, every_script: bool = False
) -> Counter[str]:
    """Token counts, tokenising each distinct run of non-spaces only once."""
    chunks: Counter[str] = Counter()
    for text in texts:
        chunks.update(visible(text, backslash_escapes).split())
    backend = word_backend([UNK], every_script)
    counts: Counter[str] = Counter()
    for chunk, count in chunks.items():
        if chunk.isascii() and chunk.isalpha():
            counts[chunk.lower()] += count
            continue
        normalised = backend.normalizer.normalize_str(chunk)
        for word, _ in backend.pre_tokenizer.pre_tokenize_str(normalised):
            counts[word] += count
    return counts
