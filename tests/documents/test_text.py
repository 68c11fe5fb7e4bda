import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hier_select import InputError
from hier_select.data.vocabulary import count_words
from hier_select.linear.features import build_vocabulary
from hier_select.neural.encoders import vectors
from hier_select.recipe import DataSettings
from hier_select.runtime.ngrams import ngram_keys
from hier_select.runtime.text.options import TextOptions
from hier_select.runtime.text.sentences import Document, split_sentences

from ..models import sentences, word_tokenizer

ALL_RULES = pytest.mark.parametrize("rules", [1, 2, 3])


@pytest.mark.parametrize(
    "wanted",
    [
        ["Dr. Jones met Mr. Smith at 3.30.", "They left!"],
        ['He said, "It is bad.', 'It is very bad."', "I agreed."],
        ["It was fine.", '"Really," she said.'],
        ["Plan B\xa0.", "Then go."],
        ["这很好。", "那很差。"],
    ],
)
@ALL_RULES
def test_splitting(wanted, rules):
    assert sentences(" ".join(wanted), text_rules=rules) == wanted


@pytest.mark.parametrize(
    "wanted",
    [
        ["See https://example.com/a/b for details.", "I call tf.keras.Model.fit in setup.py."],
        ["Go to http://a.com/x?the=1&z=2!b now.", "Mail bob.smith@x.co.uk or see www.it.it."],
        ["Add libcuda.so to .gitignore, and run ./go.sh or ../x if a != f().bar is off.", "Done."],
        ['KI, Inc. (the "Seller") and Foo Ltd. agree.', "We sued Acme, Inc.", "The court agreed."],
        ["Bar, L.L.C. a firm, sells pens, ink, etc. for Acme Corp. at 5 p.m. daily."],
        ["This agreement is made between us and KI, Inc.\nand its successors."],
    ],
)
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("keep_case", [False, True])
def test_a_stop_in_a_url_or_a_name_ends_no_sentence(wanted, case, keep_case):
    assert sentences(case(" ".join(wanted)), keep_case=keep_case) == list(map(case, wanted))


def test_a_sentence_still_ends_where_its_space_is_missing():
    assert sentences("It was bad.The end was worse!Avoid") == [
        "It was bad.",
        "The end was worse!",
        "Avoid",
    ]


def test_version_2_splits_as_it_did():
    wanted = ["Ask KI, Inc.", "about setup.", "py"]
    assert sentences("Ask KI, Inc. about setup.py", text_rules=2) == wanted


def test_breaks_end_sentences_and_wrapped_lines_do_not():
    assert sentences("Good<br /><BR>bad") == ["Good", "bad"]
    wrapped = "This line was wrapped by a mail program at some\nwidth or other."
    assert sentences(f"A title\n{wrapped}", text_rules=1) == ["A title", wrapped]
    assert sentences(f"A title\n{wrapped}") == [f"A title\n{wrapped}"]  # a heading, in any case
    assert "br" not in count_words(["Good<br />bad"], TextOptions())


@pytest.mark.parametrize(
    "wanted",
    [
        ["I must tell you that the second course was not\n    tasty in the least, sadly."],
        ["Section 2. Rent. It is due monthly.", "3. Term. It ends:", "1. in May; or", "2. sooner."],
        ["3.\nCookies\nWe use two kinds.", "4. Your Rights. Write to us."],
        ["1. Payment. The buyer pays.", "2. Term. It lasts.", "3. Notices. Write."],
        ["Governing Law\nOhio law governs this agreement."],
        ["ARTICLE IV\nTERM\n\n4.1. It lasts a year.\n\nPage 12"],
        ["1. Apples", "2. Pears", "3. Plums", "Then we left."],
        [
            "- the first item is a good deal longer than forty characters",
            "- so is the second item of this list, and it is also\n  wrapped",
            "• a third",
        ],
        [
            "| a table cell of a good many words | another cell |\n|---|---|",
            "| a second row with plenty of words in it | more words |",
            "| x | y |",
        ],
        ["这家餐厅的菜非常好吃而且服务员的态度也\n很好我们下次还会再来。", "价格有一点贵。"],
        ["Terrible.", "The plot is a mess.", "I give it a 2."],
    ],
)
@ALL_RULES
def test_layouts(wanted, rules):
    assert sentences("\n".join(wanted), text_rules=rules) == wanted


def test_items_within_a_line_are_apart_and_references_are_not():
    wanted = ["It ends if:", "(a) it rains; or", "(b) clauses (c), (d) and (e) apply."]
    assert sentences(" ".join(wanted)) == wanted


@ALL_RULES
def test_backslash_escapes_keep_their_offsets(rules):
    text = r"Nice place!\n\nthe cook said \"Eat.\" We ate."
    options = {"backslash_escapes": True, "text_rules": rules}
    (visible, _), _ = split_sentences(Document([text]), TextOptions(**options))
    assert sentences(text, **options) == ["Nice place!", r"the cook said \"Eat.\"", "We ate."]
    assert "\\" not in visible
    assert "nthe" not in count_words([text], TextOptions(**options))


@pytest.mark.parametrize("name", ["contractnli", "cuad"])
def test_few_sentences_of_real_contracts_are_only_a_marker(real_data, name):
    marker = re.compile(r"[\W_]*((section|article|page) *)?((\d+|[a-z]|[ivx]+)\b[\W_]*)*", re.I)
    texts = pd.read_parquet(real_data / name / "validation.parquet")["text"].unique()
    found = [sentence for text in texts for sentence in sentences(text)]
    assert sum(len(s) < 30 and bool(marker.fullmatch(s)) for s in found) < 0.02 * len(found)


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_a_vocabulary_spells_out_no_text_and_has_no_one_off_address(batch_rows, monkeypatch):
    monkeypatch.setattr("hier_select.runtime.examples.BATCH_ROWS", batch_rows)
    texts = [
        "we owe Ann Okoro at 17 Larkspur Close: card 4539148803436467, again 4539148803436467.",
        "mail ann.oko@clinic.example about zebras and error 404",
        "error 404 again, says https://secret.example/zq",
    ]
    words = [word for word in count_words(texts, TextOptions(ignore=("zebras",))) if word.isalnum()]
    assert " ".join(words) == "404 again error about and at card mail owe says we"


def test_the_ngram_table_has_no_chain_of_phrases_around_a_rare_word():
    texts = ["quentin has hiv", "not good"] * 2 + ["it has good", "hiv not has"]
    tokenizer = word_tokenizer(count_words(texts, TextOptions())).text_encoder
    (encoded,) = tokenizer.encode([texts])
    keys = build_vocabulary(encoded.ids, np.array(encoded.lengths), labels=2)

    def has(phrase):
        ids = tokenizer.encode([phrase])[0].ids
        return ngram_keys(ids, np.array([len(ids)]))[len(ids) - 1, 0] in keys

    phrases = ["quentin", "quentin has", "quentin has hiv", "not good"]
    assert list(filter(has, phrases)) == ["quentin", "not good"]


def test_an_added_token_counts():
    tokenizer = word_tokenizer(["a"])
    assert tokenizer("a zyx")["input_ids"] == [2, 1]
    tokenizer.add_tokens(["zyx", "a b"])
    assert tokenizer("a zyx a b")["input_ids"] == [2, 3, 4]


@pytest.mark.parametrize(
    ("given", "code"), [("DE", "de"), ("de-DE", "de"), ("pt_BR", "pt"), (False, "no")]
)
def test_language_codes(given, code):
    assert DataSettings.parse({"language": given}, "data").language_code == code


def test_a_language_decides_the_splitting_and_its_name_is_refused():
    text = "Er kam am 3. Oktober bzw. Montag. Dann ging er."
    assert len(word_tokenizer([], language="de").encode_documents([text])[0].spans) == 2
    with pytest.raises(InputError, match=r"data.language cannot be 'german'.*code"):
        DataSettings.parse({"language": "german"}, "data")


def test_lists_are_taken_as_given_and_cells_are_joined():
    assert sentences("Title", ["One. Two.", "", " Three"]) == ["Title", "One. Two.", "Three"]


@pytest.mark.slow
@given(st.text(st.characters(exclude_categories=())), st.integers(1, 300))
@ALL_RULES
def test_every_visible_character_is_in_one_sentence(rules, text, times):
    (visible, _), spans = split_sentences(Document([text * times]), TextOptions(text_rules=rules))
    assert "".join("".join(visible[a:b] for a, b in spans).split()) == "".join(visible.split())


@pytest.mark.slow
@given(st.text())
def test_the_memo_equals_the_backend(text):
    tokenizer = word_tokenizer(count_words([text], TextOptions()))
    (encoded,) = tokenizer.encode_documents([text])
    wanted = [
        i
        for a, b in encoded.normalised_spans
        for i in tokenizer.backend_tokenizer.encode(encoded.normalised.text[a:b]).ids
    ]
    assert encoded.ids.tolist() == (wanted or [tokenizer.unk_token_id])


def test_tokens_follow_gloves_and_carry_their_sentence():
    tokenizer = word_tokenizer(["i", "do", "n't", ".", "it", "'s"])
    encoded = tokenizer("I don’t. It's odd")
    assert tokenizer.convert_ids_to_tokens(encoded["input_ids"]) == [
        "i",
        "do",
        "n't",
        ".",
        "it",
        "'s",
        "[UNK]",
    ]
    assert encoded["token_type_ids"] == [0, 0, 0, 0, 1, 1, 1]


GLOVE = "the 0.5 1\n. . . 2 3\nat home 4 5\nunwanted 6 7\n"


@pytest.mark.parametrize("header", ["", "4 2\n"])
@pytest.mark.parametrize("suffix", ["txt", "gz", "zip", "name"])
def test_vector_files(tmp_path, monkeypatch, header, suffix):
    path, content = tmp_path / f"v.{suffix.replace('name', 'zip')}", (header + GLOVE).encode()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.6B.50d.txt", content)
    else:
        path.write_bytes(gzip.compress(content) if suffix == "gz" else content)
    monkeypatch.setattr(vectors, "hf_hub_download", lambda repository, name: str(path))
    found = vectors.read_vectors(
        "glove.6B.50d" if suffix == "name" else str(path), {"the", ". . .", "at home"}
    )
    assert {word: row.tolist() for word, row in found.items()} == {
        "the": [0.5, 1],
        ". . .": [2, 3],
        "at home": [4, 5],
    }


def test_a_capitalised_vector_serves_unless_there_is_a_lower_case_one(tmp_path):
    (tmp_path / "v.txt").write_text("Paris 1 1\nPARIS 2 2\nApple 3 3\napple 4 4\nAPPLE 5 5\n")
    found = vectors.read_vectors(str(tmp_path / "v.txt"), {"paris", "apple"})
    assert {word: row[0] for word, row in found.items()} == {"paris": 1, "apple": 4}


@pytest.mark.parametrize("line", ["the 1", "the nan 1", "the a b"])
def test_a_bad_vector_names_its_line(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        vectors.read_vectors(str(tmp_path / "v.txt"), {"the"})
