"""Evidence by label, its metrics, and lines or paragraphs as what is selected."""

import json
import random

import numpy as np
import pandas as pd
import pytest
import yaml

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.data.marks import label_marks, overlaps
from hier_select.evaluation.rationales import ranking_figures
from hier_select.runtime.examples import Example
from hier_select.runtime.text.encoder import Encoded
from hier_select.runtime.text.options import TextOptions
from hier_select.runtime.text.sentences import Document, split_sentences

from .. import models
from ..asking import DISHES, clause_rows
from ..models import numbers, sentences

BY_LABEL = {"rationale_column": "evidence"}


def with_shortcuts(rows):
    """Each label also has a heading that gives it away, but that nobody would call evidence."""
    for row in rows:
        row["text"] += "".join(f"\n\nSee annex {name}{name} {name}x." for name in row["label"])
    return rows


def trained_on(folder, rows, data=BY_LABEL, model=None, **training):
    recipe = {"data": data, "model": model or {}, "training": {"output_dir": folder, **training}}
    return hier_select.train(recipe, rows)


def scored(folder, rows):
    return hier_select.evaluate(folder, rows, rationales=True)


@pytest.mark.slow
def test_evidence_by_label_turns_the_model_from_a_shortcut(tmp_path):
    train, test = with_shortcuts(clause_rows(80, 0)), with_shortcuts(clause_rows(20, 1))
    trained_on(tmp_path / "weak", train, model={"rationale_loss": 0})
    metrics = trained_on(tmp_path / "gold", train)
    weak, gold = scored(tmp_path / "weak", test), scored(tmp_path / "gold", test)
    assert weak["evidence_precision_at_1"] < 0.2
    assert min(gold["evidence_precision_at_1"], metrics["validation_evidence_precision_at_1"]) > 0.9
    assert gold["micro_f1"] > 0.95
    cases = {dish: sum(dish in row["label"] for row in test) for dish in DISHES}
    assert {dish: gold["evidence_by_label"][dish]["cases"] for dish in DISHES} == cases
    assert 0.05 < gold["baselines"]["random"]["evidence_precision_at_1"] < 0.2
    first = [item["spans"][0][0] == 0 for row in test for item in row["evidence"]]
    assert gold["baselines"]["first"]["evidence_precision_at_1"] == pytest.approx(np.mean(first))


@pytest.mark.slow
def test_rows_without_evidence_teach_through_their_labels(tmp_path):
    rows = clause_rows(80, 0)
    for row in rows:
        row["evidence"] = [item for item in row["evidence"] if item["label"] != "fish"]
    trained_on(tmp_path, rows)
    found = scored(tmp_path, clause_rows(20, 1))
    assert found["per_label"]["fish"]["f1"] == 1
    assert found["evidence_by_label"]["fish"]["evidence_precision_at_1"] == 1


def test_the_default_reads_no_evidence_and_nor_does_its_saved_recipe(tmp_path):
    rows = [{**row, "rationales": "unreadable"} for row in clause_rows(20, 0)]
    assert "validation_evidence_precision_at_1" not in trained_on(tmp_path, rows, {})
    assert "rationale_column" not in yaml.safe_load((tmp_path / "recipe.yaml").read_text())["data"]


@pytest.mark.slow
@pytest.mark.parametrize("labels", [{"pos": "pos", "neg": "neg"}, {"pos": 9.5, "neg": 1.5}])
def test_evidence_for_one_label_a_row(tmp_path, labels):
    rows = []
    for row in reviews(150, 0):
        spans = split_sentences(Document([row["text"]]), TextOptions(text_rules=2))[1]
        gold = [(a, b) for a, b in spans if models.is_opinion(row["text"][a:b], row["label"])]
        text = f"{row['text']} Filed under {row['label']} by {row['label']}bot."
        rows.append({"text": text, "label": labels[row["label"]], "evidence": gold})
    precision = {}
    for name, model in {"weak": {"rationale_loss": 0}, "gold": {}}.items():
        trained_on(tmp_path / name, rows[:120], model={**model, "strict": True})
        precision[name] = scored(tmp_path / name, rows[120:])["evidence_precision_at_1"]
    assert precision["gold"] > precision["weak"] + 0.3


@pytest.mark.slow
def test_a_neural_encoder_learns_by_label_and_keeps_the_best_evidence(tmp_path):
    model = {**models.SMALL, "sentence_pooling": {**models.DMIS, "k": 1}, "rationale_loss": 3}
    rows = {
        "train": with_shortcuts(clause_rows(150, 0)),
        "test": with_shortcuts(clause_rows(20, 1)),
    }
    metrics = trained_on(tmp_path, rows, model=model, num_train_epochs=6, learning_rate=0.03)
    found = scored(tmp_path, rows["test"])["evidence_precision_at_1"]
    assert found == metrics["test_evidence_precision_at_1"] > 0.9
    assert hier_select.load(tmp_path).model.config.per_label
    state = json.loads(next(tmp_path.glob("checkpoint-*/trainer_state.json")).read_text())
    epochs = [log for log in state["log_history"] if "eval_micro_f1" in log]
    means = [(log["eval_micro_f1"] + log["eval_evidence_precision_at_1"]) / 2 for log in epochs]
    assert state["best_metric"] == pytest.approx(max(means))


def test_marks_by_label():
    document = Encoded("", [(0, 5), (6, 9), (10, 15)], None, [], np.zeros(3), [1, 1, 1])

    def marks(has, gold, by_label=None):
        example = Example(0, None, gold=gold, label_gold=by_label)
        return label_marks(example, document, ["a", 2, "c"], np.array(has)).T.tolist()

    assert marks([1, 1, 0], [(4, 7)], {"2": [(4, 7)]}) == [[-1, -1, -1], [1, 1, 0], [0, 0, 0]]
    assert marks([1, 1, 0], [(6, 9)]) == [[0, -1, 0], [0, -1, 0], [0, 0, 0]]
    assert marks([0, 0, 1], [(6, 9)]) == [[0, 0, 0], [0, 0, 0], [0, 1, 0]]


def test_the_ranking_figures():
    found = overlaps([(0, 5), (6, 9), (10, 15), (16, 20)], [(7, 8), (17, 18), (3, 3)])
    assert ranking_figures(np.array([0, 1, 2, 3]), found, k=2) == [0, 0.5, (1 / 2 + 2 / 4) / 2]
    assert ranking_figures(np.array([3, 1, 0, 2]), found, k=2) == [1, 1, 1]


@pytest.mark.slow
def test_a_label_that_is_not_predicted_counts_too(tmp_path):
    trained_on(tmp_path, clause_rows(80, 0))
    text = "The bread was superb. We had no soup at all. We went there on Monday."
    evidence = [{"label": "soup", "spans": ["no soup"]}, {"label": "fish", "spans": ["Monday"]}]
    found = scored(tmp_path, [{"text": text, "label": ["soup", "fish"], "evidence": evidence}])
    assert found["evidence_cases"] == 2
    assert found["evidence_by_label"]["soup"]["evidence_precision_at_1"] == 1
    assert found["evidence_by_label"]["fish"]["evidence_recall_at_k"] == 0  # It has one sentence.
    assert (found["quoted_precision"], found["quoted_sentences"]) == (1, 1)  # Only soup is found.


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_evidence_by_label_in_a_file(tmp_path, suffix):
    frame, path = pd.DataFrame(clause_rows(30, 0)), tmp_path / f"rows.{suffix}"
    {
        "csv": lambda: frame.to_csv(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
    }[suffix]()
    trained_on(tmp_path / "model", frame)
    assert scored(tmp_path / "model", path) == scored(tmp_path / "model", frame)


def test_evidence_for_a_label_that_the_row_lacks_is_refused(tmp_path):
    rows = clause_rows(10, 0)
    rows[3]["evidence"].append({"label": "salad", "spans": [[0, 4]]})
    with pytest.raises(InputError, match=r"Row 3 .* 'salad', which the row lacks"):
        trained_on(tmp_path, rows)


@pytest.mark.parametrize(
    ("unit", "pieces"),
    [
        ("line", ["One. Two", "three.", "Four! Five."]),
        ("paragraph", ["One. Two\r\nthree.", "Four! Five."]),
    ],
)
def test_lines_and_paragraphs(unit, pieces):
    text = "  One. Two\r\nthree.\r\n \t\r\n\nFour! Five.\n"
    assert sentences(text, unit=unit) == pieces


@pytest.mark.slow
@pytest.mark.parametrize("model", [{}, {"encoder": "gru"}])
def test_a_model_selects_whole_paragraphs(tmp_path, model):
    rng = random.Random(0)
    rows = [{**row, "text": row["text"].replace(". ", ".\n\n", 2)} for row in reviews(40, 0)]
    trained_on(tmp_path, rows, {"unit": "paragraph"}, model, **({"max_steps": 1} if model else {}))
    paragraphs = [" ".join(row["text"] for row in reviews(8, rng.random())) for _ in range(5)]
    pipe = hier_select.load(tmp_path)
    record = pipe("\n\n".join(paragraphs))
    selected = [entry["text"] for entry in record["rationale"]]
    assert selected == [paragraphs[entry["index"]] for entry in record["rationale"]]
    assert min(map(len, selected)) > 1000
    assert numbers(pipe([selected])[0]) == pytest.approx(numbers(record), abs=1e-5)


@pytest.mark.slow
def test_a_cascades_selector_takes_its_own_training_keys(tmp_path):
    seen = []

    class Spy(models.transformers.TrainerCallback):
        def on_train_begin(self, args, state, control, **kwargs):
            seen.append((args.learning_rate, state.max_steps))

    recipe = models.recipe_for("wordpiece", tmp_path / "model", tmp_path, max_steps=1)
    recipe["model"]["selector_training"] = {"learning_rate": 0.011, "max_steps": 2}
    hier_select.train(recipe, reviews(20, 0), callbacks=[Spy()])
    assert seen == [(0.011, 2), (0.03, 1)]
