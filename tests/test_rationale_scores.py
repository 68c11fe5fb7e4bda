"""Each metric on a case worked out on paper."""

import numpy as np
import pytest
from datasets import Dataset

import hier_select
from hier_select.data.whitespace_tokens import WhitespaceTokens
from hier_select.evaluation.agreement import document_agreement, with_iou_f1

from .models import FAITHFUL, TEXTS, dataset_for, explainer

# Three sentences of 4, 2 and 4 tokens.
TEXT = "a b c d e f g h i j"
SENTENCES = [(0, 7), (8, 11), (12, 19)]


def agreement(chosen, gold, scores=(3, 2, 1)):
    return document_agreement(
        WhitespaceTokens(TEXT), SENTENCES, np.array(chosen, dtype=bool), np.array(scores), gold
    )


def test_token_f1():
    # Predicted a-f, gold c-d and j: 2 shared, of 6 and 3. Overlapping gold counts once.
    assert agreement([1, 1, 0], [(4, 7), (6, 7), (18, 19)])["token_f1"] == pytest.approx(4 / 9)
    assert agreement([0, 0, 0], [(4, 7)])["token_f1"] == 0


def test_iou():
    # a-d against c-d is exactly 0.5, a hit. g-j against j is 0.25. e-f meets nothing.
    found = agreement([1, 1, 1], [(4, 7), (18, 19)])
    assert (found["iou_precision"], found["iou_recall"]) == pytest.approx((1 / 3, 1 / 2))
    assert with_iou_f1(found)["iou_f1"] == pytest.approx(0.4)


def test_an_empty_gold_span_counts_for_iou_as_in_eraser():
    assert agreement([1, 0, 0], [(0, 7), (12, 12)])["iou_recall"] == 0.5


def test_areas():
    # The curve passes (0, 1), (2/3, 1/2), (2/3, 1/3) and (1, 3/10).
    found = agreement([1, 0, 0], [(4, 7), (18, 19)])
    assert found["auprc"] == pytest.approx(2 / 3 * (1 + 1 / 2) / 2 + 1 / 3 * (1 / 3 + 3 / 10) / 2)
    assert found["average_precision"] == pytest.approx(2 / 3 * 1 / 2 + 1 / 3 * 3 / 10)
    assert agreement([0, 1, 0], [(8, 11)], (1, 5, 2))["auprc"] == 1


def test_gold_that_covers_no_token_is_not_scored():
    assert agreement([1, 0, 0], [(1, 2)]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAITHFUL)
def test_sufficiency_is_zero_for_faithful_models(stored, kind):
    result = hier_select.evaluate(stored(kind), dataset_for(kind), rationales=True)
    assert result["sufficiency"] == pytest.approx(0, abs=1e-4)
    if not kind.endswith("regression"):  # A number has no answer to change.
        assert result["answers_changed"] == 0
    assert list(result["baselines"]) == ["first", "last", "random", "all"]


def test_faithfulness_of_a_soft_model(stored):
    pipe = explainer(stored("han"))
    record = pipe(TEXTS[0], unselected=True, top_k=1)
    alone, without = pipe(
        [[entry["text"] for entry in record[part]] for part in ("rationale", "unselected")]
    )
    result = hier_select.evaluate(
        stored("han"),
        Dataset.from_list([{"text": TEXTS[0], "label": "pos"}]),
        rationales=True,
        top_k=1,
    )
    for name, other in (("sufficiency", alone), ("comprehensiveness", without)):
        assert result[name] == pytest.approx(
            record["score"] - other["probabilities"][record["label"]], abs=1e-6
        )
    assert result["share_selected"] == len(record["rationale"][0]["text"].split()) / len(
        TEXTS[0].split()
    )


def test_baselines(stored):
    row = {"text": ["a b c d", "e f", "g h i j"], "label": "pos", "rationales": [[12, 19]]}
    result = hier_select.evaluate(stored("gru"), Dataset.from_list([row]), rationales=True, top_k=1)
    found = {way: result["baselines"][way]["token_f1"] for way in ("first", "last", "all")}
    assert found == pytest.approx({"first": 0, "last": 1, "all": 8 / 14})


def test_the_independent_classifier_reads_our_sentences_better_than_random_ones(
    stored, corpus, cli
):
    (result,) = cli("evaluate", stored("gru"), corpus, "--independent", "--top-k", 2)
    assert (
        result["independent_agreement"]
        > 0.85
        > result["baselines"]["random"]["independent_agreement"]
    )


@pytest.mark.slow
def test_selecting_everything_on_movies(stored, real_data):
    rows = Dataset.from_parquet(str(real_data / "movie_rationales/test.parquet")).map(
        lambda row: {"name": "pos"}
    )
    result = hier_select.evaluate(stored("gru"), rows, rationales=True, label_column="name")
    assert result["baselines"]["all"]["token_f1"] == pytest.approx(0.453, abs=0.001)
