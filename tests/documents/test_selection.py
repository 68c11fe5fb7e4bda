"""Which sentences are selected: a mixed document shows it, and a label quotes no filler."""

import json
import random
import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import hier_select
from examples.generate_reviews import reviews
from hier_select.runtime.decisions import AnyLabels
from hier_select.runtime.engine import Engine, ModelInfo
from hier_select.runtime.ragged import split
from hier_select.runtime.selection import guided_top, lead

from ..models import ROOT, numbers

GOOD = ["The soup was lovely.", "The fish was superb.", "The bread was wonderful."]
BAD = ["The wine was awful.", "The music was horrid."]
PLAIN = ["We went there on Monday.", "It is closed."]


@pytest.mark.parametrize(
    ("votes", "guide", "wanted"),
    [
        ([3, 2.9, 2.8, 0.1, -3], 3, [0, 1, 2]),
        ([3, 2.9, 2.8, 0.1, -3], 1, [0, 1, 4]),
        ([3, 0.5, 0.4, -3.6], 0.01, [0, 1, 2]),  # The last sentence would change the answer.
        ([-1, 3], 0.5, [0, 1]),
        ([2, 2, 2, 2], 1, [0, 1, 2]),
    ],
)
def test_the_selection_is_as_sure_as_its_guide(votes, guide, wanted):
    two = np.stack([np.zeros(len(votes)), votes], axis=1)
    lengths = np.array([len(votes)])
    selected = guided_top(two, np.array([[0, guide]]), lengths, np.minimum(lengths, 3))
    assert np.flatnonzero(selected).tolist() == wanted


@pytest.mark.slow
@given(seed=st.integers(0, 10**6), k=st.integers(1, 5), classes=st.integers(2, 4))
def test_a_batch_is_selected_as_a_search_of_each_document_would(seed, k, classes):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 20, 5)
    votes, guides = rng.normal(size=(lengths.sum(), classes)), rng.normal(size=(5, classes))
    masks = split(guided_top(votes, guides, lengths, np.minimum(lengths, k)), lengths)
    for own, guide, mask in zip(split(votes, lengths), guides, masks, strict=True):
        answer, count = np.array(guide.argmax()), min(k, len(own))
        order, fixed = np.argsort(-own[:, answer]).tolist(), max(count - 2, 1)
        pool = {*order[fixed : fixed + 6], *np.argsort(lead(own, answer))[:4]} - {*order[:fixed]}
        choices = [[*order[:fixed], *more] for more in combinations(pool, count - fixed)]
        leads = np.array([lead(own[choice].mean(axis=0), answer) for choice in choices])
        strengths = np.array([np.abs(lead(own[choice], answer)).mean() for choice in choices])
        costs = 100 * (leads <= 0) + np.abs(leads - lead(guide, answer)) - strengths / 2
        best = choices[costs.argmin()]
        assert np.flatnonzero(mask).tolist() == sorted(best)


def test_a_mixed_document_scores_lower_and_shows_why(tmp_path):
    rng, rows = random.Random(0), reviews(300, 0)
    for row in rng.sample(rows, 30):  # With no wrong labels, every score would be 1.
        row["label"] = rng.choice(["pos", "neg"])
    hier_select.train({"training": {"output_dir": tmp_path}}, rows)
    model = hier_select.load(tmp_path)
    clear, mixed = model([GOOD + PLAIN, GOOD + BAD + PLAIN])
    assert clear["label"] == mixed["label"] == "pos"
    assert 1 - mixed["score"] > 3 * (1 - clear["score"])
    assert not any(entry["against"] for entry in clear["rationale"])
    assert [e["against"] for e in mixed["rationale"]] == [
        e["text"] in BAD for e in mixed["rationale"]
    ]
    assert any(entry["against"] for entry in mixed["rationale"])
    assert numbers(model([GOOD + BAD + PLAIN], top_k=3)[0]) == numbers(mixed)


def test_a_model_of_format_3_keeps_its_three_best_sentences():
    model = hier_select.load(ROOT / "tests/fixtures/format-3/ngrams")
    (record,) = model([GOOD + BAD], unselected=True)
    assert [(e["text"], e["against"]) for e in record["rationale"]] == [(t, False) for t in GOOD]
    assert [entry["against"] for entry in record["unselected"]] == [True, True]


def selected_by_label(votes, thresholds, rule="best"):
    """Each label's sentences and logit, for a strict model with K of 3."""
    info = ModelInfo(["text"], None, None, True, True, True, 3, None, None, label_rule=rule)
    engine = Engine(info, AnyLabels(list(range(len(thresholds))), thresholds))
    lengths = np.array([len(votes)])
    mask = engine.select(votes, votes, lengths, None)
    logits = engine.pool(votes, votes, mask, lengths).logits[0]
    return [np.flatnonzero(own).tolist() for own in mask.T], logits


def test_a_label_quotes_only_the_sentences_that_carry_it():
    by_label = [
        [3.6, -1.9, -2.1, -3, -9],  # One clause.
        [4, 3.5, 3.2, 3.1, -9],  # More than K.
        [5, 1, -9, -9, -9],  # The second is far behind.
        [0.3, -0.2, -9, -9, -9],  # The second is near, and under the threshold.
        [-9, -9, -9, -0.5, -0.6],  # A near miss.
        [-9, -8, -9, -9, -7],  # Far from it, so it needs no sentence of its own.
    ]
    sentences, logits = selected_by_label(np.array(by_label).T, [0.5] * 6)
    assert sentences == [[0], [0, 1, 2], [0], [0], [3], [1]]
    assert logits == pytest.approx([3.6, 10.7 / 3, 5, 0.3, -0.5, -8])


def test_where_several_sentences_decide_only_a_doubtful_label_keeps_all():
    by_label = [[5, 2, -3, -4], [3, -1, -1.5, -4], [1, -9, -4, -3]]
    sentences, logits = selected_by_label(np.array(by_label).T, [0.5] * 3, "several")
    assert sentences == [[0, 1], [0, 1, 2], [0, 2, 3]]
    assert logits == pytest.approx([3.5, 0.5 / 3, -2])


@pytest.mark.parametrize("rule", ["best", "several"])
@given(seed=st.integers(0, 10**6))
def test_the_rules_for_several_labels_are_strict(rule, seed):
    rng = np.random.default_rng(seed)
    votes = rng.normal(rng.uniform(-14, -2, 5), 5, (rng.integers(1, 16), 5))
    thresholds = [0.005, 0.2, 0.3, 0.5, 0.9]
    sentences, logits = selected_by_label(votes, thresholds, rule)
    kept = rng.random(len(votes)) < rng.choice([0, 0.5])
    kept[np.concatenate(sentences)] = True
    assert selected_by_label(votes[kept], thresholds, rule)[1] == pytest.approx(logits, abs=1e-5)
    if rule == "several":
        return
    best = expit(votes.max(axis=0))
    assert ((expit(logits) >= thresholds) == (best >= thresholds)).all()
    assert expit(logits)[best < thresholds] == pytest.approx(best[best < thresholds], abs=0.01)


def test_a_near_miss_is_scored_on_its_best_sentence_and_shows_it(stored, tmp_path):
    shutil.copytree(stored("ngrams_labels"), tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"thresholds": [0.5, 1.0]}))
    sentences = [*PLAIN, BAD[0], "On Monday we sat at the table, and the soup was lovely."]
    (record,) = hier_select.load(tmp_path)([sentences], unselected=True)
    entries = record["rationale"] + record["unselected"]
    best = max(entries, key=lambda entry: entry["logits"]["pos"])
    assert record["label"] == ["neg"]
    assert record["probabilities"]["pos"] == pytest.approx(expit(best["logits"]["pos"]))
    quoted = {
        name: [(entry["text"], entry["against"]) for entry in own]
        for name, own in record["label_rationales"].items()
    }
    assert quoted == {"neg": [(BAD[0], False)], "pos": [(best["text"], True)]}


def test_one_strong_sentence_does_not_overrule_a_rule_that_needs_several(tmp_path):
    """Many reviews have a sentence of the other opinion, and such easy data gives large votes."""
    train, test = ([row | {"label": [row["label"]]} for row in reviews(200, n)] for n in (0, 1))
    result = hier_select.train(
        {"training": {"output_dir": tmp_path}}, {"train": train, "test": test}
    )
    assert hier_select.load(tmp_path).config.label_rule == "several"
    assert result["test_micro_f1"] > 0.97
    assert result["test_micro_f1"] == pytest.approx(result["validation_micro_f1"], abs=0.03)
