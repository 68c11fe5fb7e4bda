"""Modules of the `evaluate` library as our metrics, and our measures as one of its modules."""

import json

import evaluate
import numpy as np
import pytest
from sklearn import metrics

import hier_select
from hier_select import InputError
from hier_select.data.tasks import TASKS
from hier_select.evaluation.library_metrics import with_library_metrics

from .models import dataset_for, rows_for, train_kind

MODULE = """
import evaluate
from datasets import Features, List, Value
from sklearn import metrics

class {name}(evaluate.Metric):
    def _info(self):
        labels, scores = Value("int32"), Value("float64")
        if self.config_name == "multilabel":
            labels = List(labels)
        if self.config_name != "default":
            scores = List(scores)
        return evaluate.MetricInfo("", "", Features({features}, references=labels))

    def _compute(self, references, {given}, average={average!r}, multi_class="raise"):
        return {result}
"""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Folders with the interfaces of the library's `f1` and `roc_auc`."""
    root = tmp_path_factory.mktemp("metrics")
    f1 = '{"f1": metrics.f1_score(references, predictions, average=average), "macro_f1": -1}'
    auc = '{"auc": metrics.roc_auc_score(references, prediction_scores, multi_class=multi_class)}'
    parts = {
        "score": ("predictions", "labels", "binary", f1),
        "area": ("prediction_scores", "scores", "macro", auc),
    }
    for name, (given, kind, average, result) in parts.items():
        keys = {"features": f"{given}={kind}", "given": given, "average": average}
        (root / name).mkdir()
        (root / name / f"{name}.py").write_text(
            MODULE.format(name=name.title(), result=result, **keys)
        )
    return [str(root / name) for name in parts]


@pytest.mark.parametrize(
    ("name", "labels"), [("classification", 2), ("classification", 3), ("multi_label", 3)]
)
def test_each_task_gives_a_module_the_inputs_that_it_takes(modules, name, labels):
    task, rng = TASKS[name](list(range(labels))), np.random.default_rng(0)
    logits = rng.normal(size=(50, labels))
    targets = task.decide(logits + rng.normal(size=logits.shape)).astype(int)
    found = with_library_metrics({"macro_f1": 0.5}, modules, task, logits, targets)
    scores, average = task.probabilities(logits), "macro"
    if labels == 2:
        scores, average = scores[:, 1], "binary"
    assert found == {
        "macro_f1": 0.5,
        "score_macro_f1": -1,
        "f1": pytest.approx(metrics.f1_score(targets, task.decide(logits), average=average)),
        "auc": pytest.approx(metrics.roc_auc_score(targets, scores, multi_class="ovr")),
    }


def test_training_and_the_commands_report_them(modules, corpus, cli, tmp_path):
    flags = [f"--data.path={corpus}", "--data.max_train_samples=12"]
    flags.append(f"--training.metrics=[{', '.join(modules)}]")
    (trained,) = cli("train", *flags, f"--training.output_dir={tmp_path}")
    assert "Encoder: ngrams" in cli.stderr
    (scored,) = cli("evaluate", tmp_path, corpus, "--metric", modules[0], "--metric", modules[1])
    assert scored["f1"] == trained["test_f1"] == scored["per_label"]["pos"]["f1"]
    assert scored["auc"] == pytest.approx(trained["test_auc"])
    assert 0 <= cli("cross-validate", *flags, "--training.folds=2")[0]["auc"] <= 1


@pytest.mark.slow
def test_one_can_choose_the_best_checkpoint(modules, tmp_path):
    keys = {"metrics": modules[1], "metric_for_best_model": "auc", "num_train_epochs": 2}
    trained = train_kind("gru", tmp_path, **keys)
    state = json.loads(max(tmp_path.glob("checkpoint-*/trainer_state.json")).read_text())
    assert state["best_metric"] == pytest.approx(trained["validation_auc"], abs=1e-3)


def test_a_wrong_module_is_refused(stored, modules, tmp_path):
    recipe = {"training": {"metrics": str(tmp_path / "none.py"), "output_dir": tmp_path / "m"}}
    with pytest.raises(InputError, match="could not be loaded"):
        hier_select.train(recipe, dataset_for("gru", 20))
    assert not (tmp_path / "m").exists()
    with pytest.raises(InputError, match="evaluate --rationales"):
        hier_select.evaluate(stored("ngrams"), [], metrics=hier_select.RATIONALE_METRIC)
    rows = rows_for("regression", 9, 0)
    with pytest.raises(InputError, match="does not suit this regression task"):
        hier_select.evaluate(stored("ngrams_regression"), rows, metrics=modules[0])


def test_our_measures_load_as_a_module_without_a_network(stored, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("It used the network."))
    module = evaluate.load(hier_select.RATIONALE_METRIC)
    spans = {"predictions": [[[0, 3]], []], "references": [[[2, 7]], []]}
    # One of the two selected words is among the three gold ones.
    assert module.compute(texts=["a b c d", "e"], **spans) == {"token_f1": 0.4, "iou_f1": 0}

    rows = [{**row, "rationales": [[0, 30]]} for row in rows_for("gru", 12, 3)]
    records = hier_select.predict(stored("ngrams"), rows, unselected=True)
    sentences = [record["rationale"] + record["unselected"] for record in records]
    found = module.compute(
        texts=[row["text"] for row in rows],
        predictions=[[[e["start"], e["end"]] for e in record["rationale"]] for record in records],
        references=[row["rationales"] for row in rows],
        scores=[[[e["start"], e["end"], e["score"]] for e in own] for own in sentences],
    )
    ours = hier_select.evaluate(stored("ngrams"), rows, rationales=True)
    assert len(found) == 4
    assert found == pytest.approx({name: ours[name] for name in found})
