"""The recipes with evidence, from stand-ins for their authors' downloads to a scored model."""

import json

import pandas as pd
import pytest

from recipes.prepare_data import READERS, prepare

from ..asking import DISHES, clause_rows, question_rows
from ..models import tiny_encoder
from .test_recipes import RECIPES

pytestmark = pytest.mark.slow


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def cuad(folder):
    contracts = []
    for number, row in enumerate(clause_rows(60, 0)):
        title, text = f"FILER{number}_2020-Agreement", row["text"]
        spans = {item["label"]: item["spans"] for item in row["evidence"]} | {"Parties": [[0, 2]]}
        questions = [
            {
                "id": f"{title}__{label}",
                "answers": [
                    {"text": text[a:b], "answer_start": a} for a, b in spans.get(label, [])
                ],
            }
            for label in [*DISHES, "Parties"]
        ]
        contracts.append({"title": title, "paragraphs": [{"context": text, "qas": questions}]})
    write(folder / "CUAD_v1.json", json.dumps({"data": contracts}))
    return folder / "CUAD_v1.json"


def hoc(folder):
    for number, row in enumerate(clause_rows(60, 0)):
        lines = row["text"].replace("! ", "!\n").replace(". ", ".\n").splitlines()
        parts = [
            " AND".join(f"{d}--kind {n}" for d in DISHES if d in x for n in "12") for x in lines
        ]
        write(folder / "text" / f"{number}.txt", "\n".join(lines))
        write(folder / "labels" / f"{number}.txt", "".join(f"< {part}" for part in parts))
    return folder


def contractnli(folder):
    labels = {dish: {"hypothesis": f"How was the {dish}?"} for dish in DISHES}
    for seed, (name, size) in enumerate({"train": 40, "dev": 3, "test": 6}.items()):
        rows, contracts = question_rows(size, seed), []
        for number in range(size):
            spans, answers = [], {}
            for dish, row in zip(DISHES, rows[4 * number :], strict=False):
                answers[dish] = {
                    "choice": row["label"],
                    "spans": [len(spans)][: len(row["rationales"])],
                }
                spans += row["rationales"]
            contract = {"id": number, "text": rows[4 * number]["text"], "spans": spans}
            contracts.append({**contract, "annotation_sets": [{"annotations": answers}]})
        write(folder / f"{name}.json", json.dumps({"documents": contracts, "labels": labels}))
    return folder


def evidence_inference(folder):
    prompts, answers = [], []
    for number, row in enumerate(question_rows(50, 0, fixed=False)):
        article, dish = row["id"].split("/")
        write(folder / "txt_files" / f"PMC{article}.txt", row["text"])
        arms = {"Intervention": "lunch", "Comparator": "dinner"}
        prompts.append({"PromptID": number, "PMCID": article, "Outcome": dish, **arms})
        ((start, end),) = row["rationales"] or [(-1, -1)]
        answer = {"PromptID": number, "Evidence Start": start, "Evidence End": end}
        answer["Label Code"] = {"neg": -1, "unsaid": 0, "pos": 1}[row["label"]]
        answers.append({**answer, "Label": f"spelling {number % 2}", "Valid Label": True})
        answers.append({**answer, "Label": "a rejected answer", "Valid Label": False})
    pd.DataFrame(prompts).to_csv(folder / "prompts_merged.csv", index=False)
    pd.DataFrame(answers).to_csv(folder / "annotations_merged.csv", index=False)
    for split, ids in {"train": range(40), "validation": [40, 41], "test": range(42, 50)}.items():
        write(folder / "splits" / f"{split}_article_ids.txt", "\n".join(map(str, ids)))
    return folder


def test_evidence_inference_has_three_classes_and_exact_spans(tmp_path):
    rows = [row for _, row in READERS["evidence_inference"](evidence_inference(tmp_path))]
    assert len({row["label"] for row in rows}) == 3
    assert [row["rationales"] for row in rows] == [
        list(map(list, row["rationales"])) for row in question_rows(50, 0, fixed=False)
    ]


@pytest.mark.parametrize("name", sorted(name for name in RECIPES if name.split("/")[0] in READERS))
def test_a_recipe(name, cli, tmp_path):
    corpus, data, model = name.split("/")[0], tmp_path / "data", tmp_path / "model"
    assert f"prepare_data.py {corpus} " in RECIPES[name].read_text()
    prepare(corpus, globals()[corpus](tmp_path), data)
    flags = [f"--data.path={data}", f"--training.output_dir={model}"]
    if "reader" in name:
        encoder = tiny_encoder("wordpiece", tmp_path / "encoder", window=128)
        flags += [f"--model.reader={encoder}", "--training.max_steps=2", "--training.bf16=false"]
    (trained,) = cli("train", RECIPES[name], *flags)
    (scored,) = cli("evaluate", model, data, "--rationales")
    assert scored["rows"] == len(cli("predict", model, data)) > 5
    assert scored["macro_f1"] == pytest.approx(trained["test_macro_f1"])
    assert scored["macro_f1"] > 0.7
    assert scored["evidence_precision_at_1"] > 0.8
    assert scored["answers_changed"] == 0
    assert ("test_evidence_precision_at_1" in trained) == ("weak" not in name)
