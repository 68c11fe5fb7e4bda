"""A model never sees what `data.ignore` matches."""

import pickle
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hier_select
from hier_select import InputError
from hier_select.runtime.text import ignore
from hier_select.runtime.text.encoder import TextEncoder
from hier_select.runtime.text.normalise import TEXT_RULES
from hier_select.runtime.text.sentences import Document

from ..models import ROOT, numbers, recipe_for, rows_for

STORED = ROOT / "tests/fixtures/format-3"


@pytest.fixture(scope="module", params=["ngrams", "bytes"])
def ignoring(request):
    """Makes a stored model's tokenizer with some patterns."""
    saved = TextEncoder.load(STORED / request.param)
    options = replace(saved.options, text_rules=TEXT_RULES, keep_case=request.param == "bytes")
    return lambda *patterns: TextEncoder(saved.backend, replace(options, ignore=patterns))


def quotes(encoded):
    return [encoded.text[start:end] for start, end in encoded.spans]


@pytest.mark.parametrize(
    ("pattern", "text", "seen", "quoted"),
    [
        ("(?i)acme", "The ACME soup was awful.", ["The soup was awful."], None),
        (r"Sent from \w+\.", "Fine. Sent from home. Awful.", ["Fine.", "Awful."], "seen"),
        ("^###.*", "Soup\n### Describe it\nIt was awful.", ["Soup", "It was awful."], "seen"),
        ("(?s)<!--.*?-->", "<!-- Read. This.\n\nToo. -->It was fine.", ["It was fine."], "seen"),
        (r"\A.*", "A header\n\nIt was fine.", ["It was fine."], "seen"),
        ("^Note:", "It was fine. Note: we left.", ["It was fine.", "we left."], "seen"),
        (r"(?<=fine\. We )ate", "It was fine. We ate it.", ["It was fine.", "We", "it."], "seen"),
    ],
)
def test_the_model_reads_the_rest_at_the_given_offsets(ignoring, pattern, text, seen, quoted):
    (found,), (wanted,) = ignoring(pattern).encode([text]), ignoring().encode([seen])
    assert (found.ids.tolist(), found.lengths) == (wanted.ids.tolist(), wanted.lengths)
    assert quotes(found) == (seen if quoted else [text])


def test_each_cell_and_each_given_sentence_is_matched_and_a_question_is_not(ignoring):
    document = Document(["Re: soup", ["Re: fine", "Re:", "so Re: it"]], "Re: soup")
    (found,) = ignoring("^Re:").encode([document])
    assert quotes(found) == ["soup", "fine", "so Re: it"]
    assert found.query.tolist() == ignoring().question_ids("Re: soup").tolist()


PARTS = [
    "the",
    "soup",
    "7",
    "X",
    " ",
    " ",
    ". ",
    "\n",
    "\n\n",
    "-\n",
    "ﬁ",
    "e\u0301",
    "&lt;",
    "<p>",
]
PATTERNS = ["X", r"^\d+", r"X$", r"(?<=\. )the", r"X\s+", r"(?s)X.*?7", r"7(?=\. s)", r"\bsoup\b"]
PATTERNS += [r"(?<!\s)7", r"\Athe", r"X\Z", "\u0301", "lt", "X.{3}", r"-\n"]


@pytest.mark.slow
@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(PARTS), max_size=14),
    st.sampled_from([1, 2, 60]),
    st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=3),
)
def test_each_sentence_given_back_has_the_same_tokens(ignoring, parts, times, patterns):
    tokenizer = ignoring(*patterns)
    (whole,) = tokenizer.encode(["".join(parts) * times])
    (again,) = tokenizer.encode([quotes(whole)])
    assert (again.ids.tolist(), again.lengths) == (whole.ids.tolist(), whole.lengths)


def test_the_patterns_are_saved_and_pickled(ignoring, tmp_path):
    ignoring("soup").save(tmp_path)
    for tokenizer in (TextEncoder.load(tmp_path), pickle.loads(pickle.dumps(ignoring("soup")))):
        assert quotes(tokenizer.encode(["soup is fine"])[0]) == ["is fine"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(unclosed", "not a regular expression: missing \\)"),
        ("((a{999}){999}){999}", "too large"),
        (".*", "every sentence"),
        (r"^\S+", "every sentence"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, cause):
    with pytest.raises(InputError, match=cause):
        ignore.check_pattern(pattern)


def test_a_pattern_cannot_hang(ignoring, monkeypatch):
    monkeypatch.setattr(ignore, "_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"\(a\|aa\)\+\$.* takes too long"):
        ignoring("(a|aa)+$").encode(["a" * 80 + "!"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["ngrams", "ngrams_embeddings", "ngrams_reader", "questions", "gru"]
)
def test_a_model_that_ignores_boilerplate_is_the_one_trained_without_it(kind, tmp_path):
    def with_boilerplate(row):
        return {**row, "text": row["text"] + " (zqx)\nFiled as zqx. Not read."}

    rows, found = rows_for(kind, 60, 0), []
    for name, change in (("plain", dict), ("ignoring", with_boilerplate)):
        recipe = recipe_for(
            kind, tmp_path / name, tmp_path, **{"max_steps": 2} if kind == "gru" else {}
        )
        recipe.setdefault("data", {})["ignore"] = ["^Filed as.*", r"\(zq\w+\)"] * (name != "plain")
        hier_select.train(recipe, list(map(change, rows)))
        records = hier_select.predict(tmp_path / name, list(map(change, rows[:6])))
        found.append([(numbers(own), [s["text"] for s in own["rationale"]]) for own in records])
    assert found[0] == found[1]
    assert "zq" not in str(list(TextEncoder.load(tmp_path / "ignoring").vocabulary))
