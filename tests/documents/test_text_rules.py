"""The same words get the same answer, however they were typed."""

import json
import random
import shutil
import unicodedata
from dataclasses import replace

import pytest
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hier_select
from hier_select.neural.encoders.loading import load_tokenizer
from hier_select.runtime.text.encoder import TextEncoder
from hier_select.runtime.text.normalise import MappedText, normalise, repair
from hier_select.runtime.text.options import TextOptions

from ..models import QUESTIONS, ROOT, TEXTS, numbers, sentences, tiny_encoder, word_tokenizer

IGNORABLE = "\u00ad\u200b\u200c\u200d\u2060\ufeff\u200e\ufe0f"
FORMS = {"fi": "ﬁ", "fl": "ﬂ", " ": "\u00a0", "a": "ａ", "s": "ſ", "e": "𝐞", "'": "’", "...": "…"}
ACCENTED = (
    "The café was awful... Ünï's soup wasn't superb. İyi. Straße 5.\n\nTerms\n1. A fine fish."
)


def retyped(text, rng):
    """The text with random changes of case, compatibility forms, ignorables and line breaks."""
    text = rng.choice([str, str.upper, str.lower, str.title, str.swapcase])(text)
    words = text.split(" ")
    for place, word in enumerate(words):
        if word.isalpha() and word.isascii() and len(word) > 3 and rng.random() < 0.2:
            cut = rng.randrange(1, len(word))
            words[place] = word[:cut] + rng.choice(["-\n", "- \r\n  ", "\u00ad\n"]) + word[cut:]
    text = " ".join(words)
    for plain, other in rng.sample(sorted(FORMS.items()), 3):
        text = text.replace(plain, other) if plain != " " or "\n" not in text else text
    text = unicodedata.normalize(rng.choice(["NFC", "NFD", "NFKC", "NFKD"]), text)
    return "".join(c + rng.choice(IGNORABLE) * (c.isalpha() and rng.random() < 0.05) for c in text)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("ter\u00adrible", "terrible"),
        ("ter-\nri-\r\n  ble", "terrible"),
        ("ter\u00ad\nrible", "terrible"),
        ("terri\ufb01c \ufb01lm", "terrific film"),
        ("bad\u200b.", "bad."),
        (
            "wouldn\u00b4t wouldn&#39;t WOULDN’T wouldn&APOS;t",
            "wouldn't wouldn't wouldn't wouldn't",
        ),
        ("cliche\u0301 CLICH&Eacute;", "cliché cliché"),
        ("\u0130Y\u0130 KÖTÜ KIZ kız", "iyi kötü kiz kiz"),
        ("STRASSE Straße ΟΔΟΣ οδος", "strasse strasse οδοσ οδοσ"),
        ("ｶﾞ １２ x² ™", "ガ 12 x2 tm"),
        ("\u1112\u1161\u11ab", "한"),
        ("price-fixing, 3-\n4, so -\nwhat, a-\n\nb", "price-fixing, 3-\n4, so -\nwhat, a-\n\nb"),
        ("AT&T &nosuch; R&D;", "at&t &nosuch; r&d;"),
    ],
)
def test_what_the_model_reads(typed, read):
    assert normalise(typed).text == read


def test_a_pretrained_tokenizer_gets_the_text_with_only_its_typesetting_undone():
    spelt = "Fußball, sınır, İyi, x² ™ isn’t می\u200cخواهم，"
    assert repair(MappedText(spelt)).text == spelt
    typeset = "Ter-\nri\u00adble \ufb01lm\u200b, Cliche\u0301 &Eacute; AT&amp;T"
    assert repair(MappedText(typeset)).text == "Terrible film, Cliché É AT&T"


def test_a_cased_encoder_gets_its_own_tokens(tmp_path):
    name = tiny_encoder("bytes", tmp_path / "encoder")
    tokenizer = load_tokenizer(name, {}, TextOptions(text_rules=3))
    text = "The Fußball isn’t SINIR."
    assert tokenizer.encode([text])[0].ids.tolist() == tokenizer.backend.encode(text).ids


def test_further_training_keeps_the_case_that_the_weights_were_learnt_on():
    saved = TextEncoder.load(ROOT / "tests/fixtures/format-3/bytes")
    further = saved.with_options(replace(saved.options, text_rules=3))
    assert further.encode(["The END"])[0].normalised.text == "the end"


def test_a_compounds_hyphen_stays_at_a_lines_end():
    vocabulary = {"price", "fixing", "car", "pet", "carpet"}
    assert normalise("price-\nfixing car-\npet", vocabulary).text == "price-fixing carpet"


def test_a_narrow_column_is_joined_and_a_list_is_not():
    column = "THE SOUP THAT WE HAD\nAT NOON WAS NOT AT ALL\nWHAT WE HAD HOPED FOR."
    assert sentences(column) == [column]
    assert sentences("red apples\nripe pears\nplums") == ["red apples", "ripe pears", "plums"]


@pytest.fixture(scope="module", params=["ngrams", "ngrams_labels", "gru"])
def model(request):
    """A stored model, with today's text rules."""
    model = hier_select.load(ROOT / "tests/fixtures/format-3" / request.param)
    model.encoder = model.encoder.with_options(replace(model.encoder.options, text_rules=3))
    return model


@pytest.mark.slow
@settings(max_examples=40)
@given(text=st.sampled_from([*TEXTS, ACCENTED, "so " * 150 + "fine " * 300]), seed=st.integers())
def test_retyping_changes_no_answer(model, text, seed):
    variant = retyped(text, random.Random(seed))
    plain, record = model([text, variant])
    assert numbers(record) == pytest.approx(numbers(plain), abs=1e-5)
    for own, other in zip(record["rationale"], plain["rationale"], strict=True):
        for found in [own, *own["words"]]:
            assert found["text"] == variant[found["start"] : found["end"]]
        assert normalise(own["text"]).text == normalise(other["text"]).text
    (again,) = model([[entry["text"] for entry in record["rationale"]]], all_sentences=True)
    assert numbers(again) == pytest.approx(numbers(record), abs=1e-5)


PARTS = ["…", "ﷺ", "℃", "´", "¨", "好", "a", "-\n", "&lt;", " ", ". ", "́", "İ", "ﬁ", "e", "\u00ad"]


@pytest.fixture(scope="module", params=["words", "bytes"])
def tokenizer(request):
    if request.param == "words":
        return word_tokenizer(["a", ".", "'", "c", "°", "<", "-", "الله", "عليه"]).text_encoder
    saved = TextEncoder.load(ROOT / "tests/fixtures/format-3/bytes")
    return saved.with_options(replace(saved.options, text_rules=3, keep_case=True))


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.sampled_from([*PARTS, ".", "Inc.", "://"])), st.integers(1, 90))
@example(["ﷺ"], 90)
@example(["好", "℃"], 77)
def test_each_sentence_given_back_has_the_same_tokens(tokenizer, parts, times):
    (whole,) = tokenizer.encode(["".join(parts) * times])
    edges = [edge for span in whole.spans for edge in span]
    assert edges == sorted(edges)
    (again,) = tokenizer.encode([[whole.text[a:b] for a, b in whole.spans]])
    assert (again.ids.tolist(), again.lengths) == (whole.ids.tolist(), whole.lengths)


def test_a_retyped_question_is_the_same_question(stored):
    row = QUESTIONS[0]
    asked = {**row, "query": row["query"].upper().replace("O", "Ｏ\u200b")}
    plain, record = hier_select.predict(stored("questions"), [row, asked])
    assert (record["warning"], numbers(record)) == (None, pytest.approx(numbers(plain)))


def test_a_model_records_its_rules_and_an_older_one_keeps_its_own(stored, tmp_path):
    assert json.loads((stored("ngrams") / "config.json").read_text())["text_rules"] == 3
    texts = ["The soup was awful.", "The soup was aw\u00adful."]
    older = transformers.pipeline(
        "rationale-classification", model=str(ROOT / "tests/fixtures/format-2/ngrams")
    )
    older.save_pretrained(tmp_path)  # Saving it again must not change its rules.
    plain, broken = hier_select.predict(tmp_path, texts)
    assert plain["score"] > broken["score"] + 0.1


def test_a_tokenizer_with_other_rules_is_refused(stored, tmp_path):
    folder = shutil.copytree(stored("ngrams"), tmp_path / "model")
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"text_rules": 1}))
    with pytest.raises(hier_select.InputError, match="another model's"):
        hier_select.load(folder)
