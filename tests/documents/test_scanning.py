"""The array code gives what the plain code gives."""

from collections import Counter
from itertools import chain

import numpy as np
import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hier_select.runtime.ngrams import (
    MISSING,
    NO_KEY,
    PADDING_KEY,
    KeyIndex,
    document_features,
    ngram_keys,
    sentence_features,
)
from hier_select.runtime.ragged import SparseRows, split
from hier_select.runtime.text.scanner import WordScanner, is_word_backend, whole_word_spans
from hier_select.runtime.text.sentences import visible
from hier_select.runtime.text.words import word_backend

from ..models import word_tokenizer

WORDS = ["do", "n't", "'s", "'re", "'", "t", "é", "好", "ก", "eightlet", "eightlett", "k", "i̇", "."]
PARTS = [*WORDS, "n", "DON", "’T", "’", "ll", " ", "\n", "1", "_", "É", "İ", "K", "Σ", "́", "😀"]
TEXTS = st.lists(st.sampled_from(PARTS) | st.characters(), max_size=12).map("".join).map(visible)
KEYS = st.lists(st.integers(-3, 40) | st.integers(-(2**63), 2**63 - 1), max_size=200)


@pytest.fixture(scope="module", params=[False, True])
def scanner(request):
    backend = word_backend(WORDS, every_script=request.param)
    return WordScanner(backend, backend.get_vocab(), unknown_id=1)


@pytest.mark.slow
@settings(max_examples=1500)
@given(text=TEXTS)
@example(text="n't a1don't édon't 好don't don't好 it's好 don'tn't it'sn't 's 'sx can't's n'")
def test_the_scanner_gives_the_backends_tokens(scanner, text):
    expected = scanner.backend.encode(text)
    ids, starts, ends = scanner.scan(text)
    assert ids.tolist() == expected.ids
    assert list(zip(starts.tolist(), ends.tolist(), strict=True)) == expected.offsets


def test_words_that_share_their_first_letters_are_told_apart():
    words = ["internationalisations"[:size] for size in (8, 9, 15, 16, 17)] + ["internationalé"]
    backend = word_backend(words, every_script=True)
    unknown = ["internatx", "internationalisx", "internationalisax", "internationalè"]
    ids, _, _ = WordScanner(backend, backend.get_vocab(), 1).scan(" ".join(words + unknown))
    assert ids.tolist() == [*map(backend.token_to_id, words), 1, 1, 1, 1]


def test_added_tokens_are_left_to_the_backend():
    tokenizer = word_tokenizer(["new", "york"])
    assert is_word_backend(tokenizer.backend_tokenizer)
    assert tokenizer("new york [UNK]")["input_ids"] == [2, 3, 1, 1, 1]
    tokenizer.add_tokens(["new york"])
    assert tokenizer("york new york")["input_ids"] == [3, 4]


@pytest.mark.slow
@settings(max_examples=500)
@given(TEXTS)
def test_whole_words(text):
    signs = r"\p{Han}\p{Hiragana}\p{Katakana}"
    letters = rf"[^\W{signs}]+"
    expected = regex.finditer(rf"{letters}(?:['’]{letters})*|[{signs}\p{{So}}]", text)
    assert list(zip(*whole_word_spans(text), strict=True)) == [word.span() for word in expected]


@given(KEYS.filter(bool), KEYS)
def test_an_index_finds_the_same_before_and_after_it_has_a_table(held, asked):
    held = sorted(set(held))
    index = KeyIndex(np.array(held, np.int64))
    for keys in (asked[:1], held[-1:], asked + held):
        expected = [held.index(key) if key in held else MISSING for key in keys]
        assert index.find(np.array(keys, np.int64)).tolist() == expected


@given(st.lists(st.lists(st.integers(0, 5), min_size=1), min_size=1), st.integers(1, 3))
def test_sentences_and_documents_have_their_known_ngrams(sentences, stride):
    ids, lengths = np.concatenate(sentences), np.array(list(map(len, sentences)))
    own = [set(ngram_keys(np.array(one), np.array([len(one)])).ravel()) for one in sentences]
    keys = np.array([PADDING_KEY, *sorted(set().union(*own) - {NO_KEY})[::stride]])
    found = sentence_features(ids, lengths, KeyIndex(keys))
    expected = [sorted(one.intersection(keys)) for one in own]
    assert [keys[row].tolist() for row in split(found.columns, found.lengths)] == expected
    document = document_features(found, np.array([len(sentences)]), repeat_weight=0.5)
    assert dict(zip(keys[document.columns], document.values, strict=True)) == pytest.approx(
        {key: 1 + 0.5 * np.log(count) for key, count in Counter(chain(*expected)).items()}
    )


@pytest.mark.parametrize("last_column", [5, 2**30 - 1, 2**31 - 1])
def test_counts_hold_whether_or_not_a_row_and_a_column_fit_in_32_bits(last_column):
    columns = np.array([last_column, 0, last_column, last_column], np.int64)
    found = SparseRows(np.array([2, 1, 0, 1]), columns, np.ones(4, np.float32))
    documents = document_features(found, np.array([2, 1, 1]), repeat_weight=1.0)
    assert documents.lengths.tolist() == [2, 0, 1]
    assert documents.columns.tolist() == [0, last_column, last_column]
    assert documents.values.tolist() == pytest.approx([1, 1 + np.log(2), 1])
