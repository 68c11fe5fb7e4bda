import csv
import io
import json
import re
import shutil
import subprocess
import sys

import openpyxl
import pyarrow.parquet
import pytest

from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.cli import main
from hier_select.output.formats import terminal_text

from .models import TEXTS, explainer

HOSTILE = ["<script>document.title='x'</script>", "=cmd()", "\x1b[2J\x9b1m\u202e"]


@pytest.mark.parametrize("kind", ["gru", "per_label", "regression", "cascade", "ngrams_labels"])
def test_parquet_holds_the_same_records(trained, corpus, tmp_path, cli, kind):
    records = cli("predict", trained(kind), corpus, "--unselected")
    cli(
        "predict",
        trained(kind),
        corpus,
        "--unselected",
        "--output",
        tmp_path / "a.parquet",
        "--html",
        tmp_path / "a.html",
    )
    rows = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist(maps_as_pydicts="strict")
    if kind == "regression":
        rows = [{**row, "probabilities": {}} for row in rows]
    assert rows == records
    assert (tmp_path / "a.html").read_text().count("<article") == 41


def test_csv(trained, corpus, tmp_path, cli):
    record = cli("predict", trained("gru"), corpus)[0]
    cli("predict", trained("gru"), corpus, "--output", tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["id"], row["label"], float(row["p(pos)"])) == (
        record["id"],
        record["label"],
        record["probabilities"]["pos"],
    )
    assert row["rationale"].split("\n") == [entry["text"] for entry in record["rationale"]]


def test_erasers_format(trained, corpus, cli):
    record, row = (
        cli("predict", trained("gru"), corpus, *flags)[0] for flags in ([], ["--format", "eraser"])
    )
    tokens, (rationale,) = reviews(41, 1)[0]["text"].split(), row["rationales"]
    spans = [
        " ".join(tokens[span["start_token"] : span["end_token"]])
        for span in rationale["hard_rationale_predictions"]
    ]
    assert spans == [entry["text"] for entry in record["rationale"]]
    assert len(rationale["soft_rationale_predictions"]) == len(tokens)
    assert max(rationale["soft_rationale_predictions"]) == max(
        entry["score"] for entry in record["rationale"]
    )


def test_erasers_script_gets_what_it_checks(trained, tmp_path, cli):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page").write_text("we went .\nthe soup was awful .\nwe paid .\nwe left .\n")
    row = {"annotation_id": "q1", "classification": "neg", "evidences": [], "docids": ["page"]}
    (tmp_path / "test.jsonl").write_text(json.dumps(row))
    (found,) = cli("predict", trained("han"), tmp_path, "--format", "eraser", "--top-k", 1)
    (record,) = cli("predict", trained("han"), tmp_path, "--unselected", "--top-k", 1)
    assert (found["annotation_id"], found["rationales"][0]["docid"]) == ("q1", "page")
    for name, part in (("sufficiency", "rationale"), ("comprehensiveness", "unselected")):
        (again,) = explainer(trained("han"))([[entry["text"] for entry in record[part]]])
        assert found[f"{name}_classification_scores"] == pytest.approx(again["probabilities"])


def test_erasers_spans_never_overlap(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_text("very 好。很差。 so bad\n")
    (found,) = cli("predict", trained("gru"), tmp_path / "a.txt", "--format", "eraser")
    spans = found["rationales"][0]["hard_rationale_predictions"]
    assert [(span["start_token"], span["end_token"]) for span in spans] == [(0, 2), (2, 4)]


def test_plain_text_has_a_record_for_every_line(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_text("The soup was awful.\n\nThe fish was lovely.\n")
    records = cli("predict", trained("gru"), tmp_path / "a.txt", "--html", tmp_path / "a.html")
    assert [(record["id"], len(record["rationale"])) for record in records] == [
        (0, 1),
        (1, 0),
        (2, 1),
    ]
    assert [records[i]["label"] for i in (0, 2)] == ["neg", "pos"]
    assert records[0]["rationale"][0]["polarity"] < 0 < records[2]["rationale"][0]["polarity"]


def test_standard_input_and_a_clean_standard_output(trained):
    command = [sys.executable, "-m", "hier_select", "predict", trained("gru"), "-"]
    output = subprocess.run(
        command, input="The soup was awful.\n", capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(output)["label"] == "neg"


@pytest.mark.parametrize(
    ("flags", "count"),
    [(["--top-k", "1"], 1), (["--top-k", "0.4"], 2), (["--all-sentences"], 5), ([], 3)],
)
@pytest.mark.parametrize("kind", ["gru", "han"])
def test_how_many_sentences(trained, tmp_path, cli, flags, count, kind):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": ["One", "Two", "Three", "Four", "Five"]}))
    assert len(cli("predict", trained(kind), tmp_path / "a.jsonl", *flags)[0]["rationale"]) == count


def test_words_are_whole_and_carry_their_pieces_weight(trained):
    for kind in ("gru", "wordpiece", "bytes", "unigram"):
        pipe = explainer(trained(kind))
        (entry,) = pipe([["Don't (re)book"]])[0]["rationale"]
        assert [word["text"] for word in entry["words"]] == ["Don't", "re", "book"]
    weights = pipe.model(**pipe.tokenizer("wonderfully", return_tensors="pt")).word_weights
    assert pipe("wonderfully")["rationale"][0]["words"][0]["weight"] == pytest.approx(
        weights[1:-1].sum().item(), abs=0.3
    )


def test_pipeline_inputs(trained):
    pipe = explainer(trained("gru"))
    assert pipe([{"id": "a", "Text": TEXTS[0]}]) == [{**pipe(TEXTS[0]), "id": "a"}]
    assert pipe([]) == []
    for bad in ([3], [{"review": "x"}]):
        with pytest.raises(InputError):
            pipe(bad)


def test_an_output_never_replaces_the_input(trained, corpus, refusal):
    assert "named twice" in refusal(
        "predict", trained("gru"), corpus / "test.csv", "--output", corpus / "test.csv"
    )


@pytest.fixture(params=HOSTILE)
def hostile(request, trained, tmp_path):
    """A model, a file and the string that stands in its label, its id and its text."""
    folder, bad = shutil.copytree(trained("gru"), tmp_path / "model"), request.param
    config = json.loads((folder / "config.json").read_text())
    names = [bad, bad + "2"]
    config |= {"label_values": names, "id2label": dict(enumerate(names)), "label2id": {}}
    (folder / "config.json").write_text(json.dumps(config))
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"id": bad, "text": bad + " awful \ud800", "label": bad})
    )
    return folder, tmp_path / "a.jsonl", bad


def test_users_text_stays_text(hostile, tmp_path, capsys):
    folder, data, bad = hostile
    written = {}
    for kind in ("jsonl", "csv", "text", "eraser"):
        assert (
            main(
                [
                    "predict",
                    str(folder),
                    str(data),
                    "--format",
                    kind,
                    "--html",
                    str(tmp_path / "a.html"),
                ]
            )
            == 0
        )
        written[kind] = capsys.readouterr().out
    assert main(["predict", str(folder), str(data), "--output", str(tmp_path / "a.parquet")]) == 0
    assert main(["predict", str(folder), str(data), "--output", str(tmp_path / "a.xlsx")]) == 0
    cells = [c for sheet in openpyxl.load_workbook(tmp_path / "a.xlsx") for r in sheet for c in r]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    record = explainer(folder)({"id": bad, "text": bad})
    page, inline = (tmp_path / "a.html").read_text(), record._repr_html_()
    coloured = re.sub(r"\x1b\[[\d;]*m", "", terminal_text(record, colour=True))
    for text in (*written.values(), page, inline, coloured):
        assert not re.search("[\x1b\x9b\u202e]", text)
    assert (page.count("<script"), inline.count("<script")) == (1, 0)
    assert not any(
        cell.startswith("=") for row in csv.reader(io.StringIO(written["csv"])) for cell in row
    )
    assert (
        json.loads(written["jsonl"])["id"]
        == pyarrow.parquet.read_table(tmp_path / "a.parquet")["id"][0].as_py()
        == bad
    )
