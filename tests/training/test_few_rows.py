"""Few rows, rare labels and duplicates."""

import random

import pandas as pd
import pytest

import hier_select
from examples.generate_reviews import reviews

from ..models import MINILM, recipe_for
from .test_ngrams import train


def tickets(classes, each):
    return [
        {"text": f"Please help with topic{c} today. Ticket t{c}x{n}.", "label": f"c{c}"}
        for c in range(classes)
        for n in range(each)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [49, 50, 120])
def test_one_row_for_each_of_many_classes(tmp_path, caplog, classes):
    rows = tickets(classes, 1)
    train(tmp_path, rows)
    assert hier_select.evaluate(tmp_path, rows)["accuracy"] == 1
    assert "validation figures say nothing about the model" in caplog.text


def test_a_word_that_occurs_once_counts_in_a_long_corpus(tmp_path):
    rows = [{**row, "text": "So it goes on. " * 200 + row["text"]} for row in tickets(30, 1)]
    train(tmp_path, rows)
    assert hier_select.predict(tmp_path, ["topic7"])[0]["label"] == "c7"


@pytest.mark.slow
def test_two_rows_for_each_of_many_classes(tmp_path):
    assert train(tmp_path, tickets(110, 2))["validation_accuracy"] == 1
    (record,) = hier_select.predict(tmp_path, ["Please help with topic7 today."])
    assert (record["label"], record["score"] > 0.5) == ("c7", True)


@pytest.mark.slow
def test_embeddings_count_with_one_row_for_each_class(tmp_path):
    wanted = {
        "Cooking": "Simmer the onions in butter, and season the sauce.",
        "Sports": "The team won the football match.",
        "Finance": "Interest rates rose, and the bank's shares fell.",
    }
    train(
        tmp_path,
        [{"text": name, "label": name} for name in wanted],
        {"sentence_embeddings": MINILM},
    )
    assert [r["label"] for r in hier_select.predict(tmp_path, list(wanted.values()))] == list(
        wanted
    )


def rare_positives():
    """The word "odd" is in all 10 positive rows, and in 60 of the other 990."""
    rng = random.Random(0)
    rows = [
        {"text": f"An {'odd' if n < 70 else 'even'} note {n}.", "label": "bad" if n < 10 else "ok"}
        for n in range(1000)
    ]
    return rng.sample(rows, len(rows))


@pytest.mark.slow
def test_a_label_that_is_never_found_is_named_with_the_key_that_helps(tmp_path, caplog):
    assert train(tmp_path, rare_positives())["validation_accuracy"] == 0.99
    assert "no row of these labels: bad. Set model.class_weights to balanced" in caplog.text


@pytest.mark.slow
def test_a_model_with_class_weights_is_compared_under_them(tmp_path, caplog):
    result = train(tmp_path, rare_positives(), {"class_weights": "balanced"})
    assert result["validation_accuracy"] < result["validation_majority_accuracy"]
    assert hier_select.predict(tmp_path, ["An odd note."])[0]["label"] == "bad"
    assert "loses to always" not in caplog.text


def copies():
    """Three copies of each text, typed differently. The labels are random."""
    rng = random.Random(0)
    rows = [
        {"text": f"{row['text']} Code x{n}.", "label": rng.choice("ab")}
        for n, row in enumerate(reviews(100, 0))
    ]
    return [{**r, "text": case(r["text"])} for case in (str, str.upper, str.title) for r in rows]


@pytest.mark.slow
def test_equal_texts_share_a_fold(tmp_path):
    result = train(tmp_path, copies())
    assert (result["validation_texts_in_train"], result["validation_accuracy"] < 0.65) == (0, True)
    result = hier_select.cross_validate({"training": {"folds": 2}}, copies())
    assert (result["texts_in_train"], result["accuracy"] < 0.65) == (0, True)
    result = hier_select.train(recipe_for("gru", tmp_path / "gru", max_steps=1), copies())
    assert result["validation_texts_in_train"] == 0


@pytest.mark.slow
def test_a_few_texts_that_repeat_still_train(tmp_path):
    rows = [{"text": "Good.", "label": "pos"}] * 30 + [{"text": "Bad.", "label": "neg"}] * 10
    train(tmp_path, rows)
    assert [r["label"] for r in hier_select.predict(tmp_path, ["Good.", "Bad."])] == ["pos", "neg"]
    assert hier_select.cross_validate({}, rows)["accuracy"] == 1
    hier_select.train(recipe_for("gru", tmp_path / "gru", max_steps=1), rows)


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["ngrams", "gru"])
def test_one_label_that_some_rows_lack(tmp_path, encoder):
    clause = " The goods are insured."
    rows = [
        {"text": row["text"] + clause * (n % 2), "label": ["cover"] * (n % 2)}
        for n, row in enumerate(reviews(120, 0))
    ]
    assert hier_select.train(recipe_for(encoder, tmp_path), rows)["validation_micro_f1"] > 0.9
    records = hier_select.predict(tmp_path, rows[:2], html=tmp_path / "page.html")
    assert [record["label"] for record in records] == [[], ["cover"]]
    with pytest.raises(hier_select.InputError, match="two labels or more"):
        train(tmp_path / "other", rows[1::2])


@pytest.mark.slow
@pytest.mark.parametrize("text", ["\n\f\n\f", "", "\u200b", "- . -"])
def test_a_text_without_words_gets_a_warning(trained, text):
    assert "has no words" in hier_select.load(trained("ngrams"))(text)["warning"]


def test_a_name_that_points_to_the_wrong_sentences_costs_nothing(tmp_path):
    def rows(count, seed, name):
        rng, made = random.Random(seed), []
        for row in reviews(count, seed):
            has = rng.random() < 0.5
            noise = [f"The audit of {' '.join(rng.sample(WORDS, 4))} is due." for _ in range(4)]
            parts = [row["text"], *noise, *["Zinc may be shipped."] * has]
            made.append({"text": " ".join(rng.sample(parts, len(parts))), "label": [name] * has})
        return made

    WORDS = [f"unit{n}" for n in range(30)]
    scores = [
        train(tmp_path / name, {"train": rows(40, 0, name), "test": rows(200, 1, name)})
        for name in ("Audit", "L7")
    ]
    assert scores[0]["test_accuracy"] >= scores[1]["test_accuracy"] > 0.95


@pytest.mark.slow
def test_eight_rows_a_class_do_as_well_as_a_word_svm(tmp_path, real_data):
    rows = pd.read_parquet(real_data / "bbc_news/train.parquet")
    drawn = rows[:900].groupby("label").sample(8, random_state=0)
    recipe = {"training": {"output_dir": tmp_path}}
    found = hier_select.train(recipe, {"train": drawn, "test": rows[900:]})
    assert found["test_accuracy"] >= max(found["test_svm_accuracy"] - 0.02, 0.85)
