import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hier_select import InputError
from hier_select.documents import vectors
from hier_select.documents.sentences import Document, split_sentences
from hier_select.documents.tokenizer import HierSelectTokenizer, count_words


def sentences(*cells):
    document = Document(cells)
    return [document.text[a:b] for a, b in split_sentences(document)[1]]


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
def test_splitting(wanted):
    assert sentences(" ".join(wanted)) == wanted


def test_breaks_end_sentences_and_wrapped_lines_do_not():
    assert sentences("Good<br /><BR>bad") == ["Good", "bad"]
    wrapped = "This line was wrapped by a mail program at some\nwidth or other."
    assert sentences(f"A title\n{wrapped}") == ["A title", wrapped]
    assert "br" not in count_words(["Good<br />bad"])


def test_lists_are_taken_as_given_and_cells_are_joined():
    assert sentences("Title", ["One. Two.", "", " Three"]) == ["Title", "One. Two.", "Three"]


@given(st.text(st.characters(exclude_categories=())), st.integers(1, 300))
def test_every_visible_character_is_in_one_sentence(text, times):
    visible, spans = split_sentences(Document([text * times]))
    assert "".join("".join(visible[a:b] for a, b in spans).split()) == "".join(visible.split())


@given(st.text())
def test_the_memo_equals_the_backend(text):
    tokenizer = HierSelectTokenizer.from_words(count_words([text]))
    (encoded,) = tokenizer.encode_documents([text])
    wanted = [
        i
        for a, b in encoded.spans
        for i in tokenizer.backend_tokenizer.encode(encoded.visible[a:b]).ids
    ]
    assert encoded.ids.tolist() == (wanted or [tokenizer.unk_token_id])


def test_tokens_follow_gloves_and_carry_their_sentence():
    tokenizer = HierSelectTokenizer.from_words(["i", "do", "n't", ".", "it", "'s"])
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
    found, width = vectors.read_vectors(
        "glove.6B.50d" if suffix == "name" else str(path), {"the", ". . .", "at home"}
    )
    assert {word: row.tolist() for word, row in found.items()} == {
        "the": [0.5, 1],
        ". . .": [2, 3],
        "at home": [4, 5],
    }
    assert width == 2


@pytest.mark.parametrize("line", ["the 1", "the nan 1", "the a b"])
def test_a_bad_vector_names_its_line(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        vectors.read_vectors(str(tmp_path / "v.txt"), {"the"})
