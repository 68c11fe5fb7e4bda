"""In a strict model, the sentences that were not selected do not matter."""

import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hier_select
from examples.generate_reviews import sentence
from hier_select import InputError

from ..models import DMIS, dataset_for, explainer, numbers, recipe_for

STRICT = ["gru", "adaptive", "regression", "wordpiece", "cnn", "strict_labels"]
STRICT += ["ngrams", "ngrams_adaptive", "ngrams_labels", "ngrams_regression", "ngrams_embeddings"]


@pytest.fixture(scope="module")
def strict_model(tmp_path_factory):
    root = tmp_path_factory.mktemp("strict")

    @cache
    def model(kind):
        steps = {} if kind.startswith("ngrams") else {"max_steps": 8}
        recipe = recipe_for(kind.replace("cnn", "gru"), root / kind, root, **steps)
        recipe["model"] |= {"strict": True} | ({"encoder": "cnn"} if kind == "cnn" else {})
        hier_select.train(recipe, dataset_for(kind, 80))
        return explainer(root / kind)

    return model


@pytest.mark.slow
@pytest.mark.parametrize("kind", STRICT)
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_deleting_unselected_sentences_changes_no_probability(strict_model, kind, seed):
    rng, pipe = random.Random(seed), strict_model(kind)
    sentences = [sentence(rng, rng.choice(["pos", "neg", None])) for _ in range(rng.randint(1, 12))]
    (record,) = pipe([sentences])
    selected = {entry["index"] for entry in record["rationale"]}
    some = [text for i, text in enumerate(sentences) if i in selected or rng.random() < 0.5]
    rationale = [entry["text"] for entry in record["rationale"]]
    assert record["strict"]
    for again in [*pipe([some, rationale]), *pipe([rationale], all_sentences=True)]:
        assert numbers(again) == pytest.approx(numbers(record), abs=1e-4)


def test_a_share_is_not_strict(stored, tmp_path):
    assert not explainer(stored("ngrams_strict"))("One. Two.", top_k=0.5)["strict"]
    recipe = recipe_for("strict", tmp_path)
    recipe["model"]["sentence_pooling"] = {**DMIS, "k": 0.5}
    with pytest.raises(InputError, match="needs a count of sentences"):
        hier_select.train(recipe, dataset_for("gru", 20))
