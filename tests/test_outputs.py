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
from pypdf import PdfReader

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.cli import main
from hier_select.output.formats import terminal_text

from .files.pdfs import lines, write_pdf
from .models import ROOT, TEXTS, explainer

STORED = ROOT / "tests/fixtures/format-3"
MIXED = "The fish was dreadful. The soup was perfect. The bread was superb."

HOSTILE = ["<script>document.title='x'</script>", "=cmd()", "\x1b[2J\x9b1m\u202e"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "per_label", "regression", "cascade", "ngrams_labels"])
def test_parquet_holds_the_same_records(corpus, tmp_path, cli, kind):
    records = cli("predict", STORED / kind, corpus, "--unselected")
    cli(
        "predict",
        STORED / kind,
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


def test_csv(corpus, tmp_path, cli):
    record = cli("predict", STORED / "gru", corpus)[0]
    cli("predict", STORED / "gru", corpus, "--output", tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["id"], row["label"], float(row["p(pos)"])) == (
        record["id"],
        record["label"],
        record["probabilities"]["pos"],
    )
    assert row["rationale"].split("\n") == [entry["text"] for entry in record["rationale"]]


def test_erasers_format(corpus, cli):
    record, row = (
        cli("predict", STORED / "gru", corpus, *flags)[0] for flags in ([], ["--format", "eraser"])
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


def test_erasers_script_gets_what_it_checks(tmp_path, cli):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page").write_text("we went .\nthe soup was awful .\nwe paid .\nwe left .\n")
    row = {"annotation_id": "q1", "classification": "neg", "evidences": [], "docids": ["page"]}
    (tmp_path / "test.jsonl").write_text(json.dumps(row))
    (found,) = cli("predict", STORED / "han", tmp_path, "--format", "eraser", "--top-k", 1)
    (record,) = cli("predict", STORED / "han", tmp_path, "--unselected", "--top-k", 1)
    assert (found["annotation_id"], found["rationales"][0]["docid"]) == ("q1", "page")
    for name, part in (("sufficiency", "rationale"), ("comprehensiveness", "unselected")):
        (again,) = explainer(STORED / "han")([[entry["text"] for entry in record[part]]])
        assert found[f"{name}_classification_scores"] == pytest.approx(again["probabilities"])


def test_erasers_spans_never_overlap(tmp_path, cli):
    (tmp_path / "a.txt").write_text("very 好。很差。 so bad\n")
    (found,) = cli("predict", STORED / "gru", tmp_path / "a.txt", "--format", "eraser")
    spans = found["rationales"][0]["hard_rationale_predictions"]
    assert [(span["start_token"], span["end_token"]) for span in spans] == [(0, 2), (2, 4)]


def test_plain_text_has_a_record_for_every_line(tmp_path, cli):
    (tmp_path / "a.txt").write_text("The soup was awful.\n\nThe fish was lovely.\n")
    records = cli("predict", STORED / "gru", tmp_path / "a.txt", "--html", tmp_path / "a.html")
    assert [(record["id"], len(record["rationale"])) for record in records] == [
        (0, 1),
        (1, 0),
        (2, 1),
    ]
    assert [records[i]["label"] for i in (0, 2)] == ["neg", "pos"]
    assert records[0]["rationale"][0]["polarity"] < 0 < records[2]["rationale"][0]["polarity"]


def test_standard_input_and_a_clean_standard_output():
    command = [sys.executable, "-m", "hier_select", "predict", STORED / "ngrams", "-"]
    output = subprocess.run(
        command, input="The soup was awful.\n", capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(output)["label"] == "neg"


@pytest.mark.parametrize(
    ("flags", "count"),
    [(["--top-k", "1"], 1), (["--top-k", "0.4"], 2), (["--all-sentences"], 5), ([], 3)],
)
@pytest.mark.parametrize("kind", ["gru", "han"])
def test_how_many_sentences(tmp_path, cli, flags, count, kind):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": ["One", "Two", "Three", "Four", "Five"]}))
    assert len(cli("predict", STORED / kind, tmp_path / "a.jsonl", *flags)[0]["rationale"]) == count


def test_words_are_whole_and_carry_their_pieces_weight():
    for kind in ("gru", "wordpiece", "bytes", "unigram"):
        pipe = explainer(STORED / kind)
        (entry,) = pipe([["Don't (re)book"]])[0]["rationale"]
        assert [word["text"] for word in entry["words"]] == ["Don't", "re", "book"]
    weights = pipe.model(**pipe.tokenizer("wonderfully", return_tensors="pt")).word_weights
    assert pipe("wonderfully")["rationale"][0]["words"][0]["weight"] == pytest.approx(
        weights[1:-1].sum().item(), abs=0.3
    )


def test_pipeline_inputs():
    pipe = explainer(STORED / "gru")
    assert pipe([{"id": "a", "Text": TEXTS[0]}]) == [{**pipe(TEXTS[0]), "id": "a"}]
    assert pipe([]) == []
    for bad in ([3], [{"review": "x"}]):
        with pytest.raises(InputError):
            pipe(bad)


def test_an_output_never_replaces_the_input(corpus, refusal):
    assert "named twice" in refusal(
        "predict", STORED / "gru", corpus / "test.csv", "--output", corpus / "test.csv"
    )


@pytest.fixture(params=HOSTILE)
def hostile(request, tmp_path):
    """A model, a file and the string that stands in its label, its id and its text."""
    folder, bad = shutil.copytree(STORED / "ngrams", tmp_path / "model"), request.param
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


def comments(path):
    return [own.get_object()["/Contents"] for own in PdfReader(path).pages[0]["/Annots"]]


def test_a_vote_against_and_an_llms_label_are_marked_in_every_format(tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", lines(MIXED))
    records = hier_select.predict(STORED / "ngrams", [pdf], highlight=tmp_path / "marked")
    assert comments(tmp_path / "marked/a.pdf") == ["[against] pos", "pos", "pos"]
    records[0].update(model_labelled=True, llm="tiny")
    for name in ("a.csv", "a.txt"):
        records.save(tmp_path / name)
        text = (tmp_path / name).read_text("utf-8")
        assert (text.count("[against]"), text.count("[against] The fish was dreadful.")) == (1, 1)
        assert re.search("model.labelled", text)
    row = records.to_dataset()[0]
    assert [entry["against"] for entry in row["rationale"]] == [True, False, False]
    assert row["model_labelled"] is True


def test_redirected_csv_is_the_same_on_windows(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_text(json.dumps({"id": "汤", "text": MIXED}))
    words = ["predict", str(STORED / "ngrams"), str(tmp_path / "a.jsonl"), "--format", "csv"]
    assert main([*words, "--output", str(tmp_path / "a.csv")]) == 0
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    assert main(words) == 0
    expected = (tmp_path / "a.csv").read_bytes().decode("utf-8-sig")
    assert stream.buffer.getvalue().decode("utf-8-sig") == expected


@pytest.mark.slow
@pytest.mark.parametrize("with_labels", [False, True])
def test_values_reach_every_format_and_every_measure(tmp_path, with_labels):
    def text(n):
        return (
            f"It replaces C-{n + 500}. The number of this order is C-{n + 100}. "
            + (["The soup was awful.", "The soup was perfect."][n % 2])
        )

    rows = [{"text": text(n), "Order": f"C-{n + 100}", "site": n % 2} for n in range(30)]
    if with_labels:  # The last row has only its cell.
        rows = [row | {"label": ["neg", "pos"][row["site"]]} for row in rows[:-1]] + rows[-1:]
    data, folder = {"fields": {"Order": {"type": "pattern", "pattern": r"C-\d+"}}}, tmp_path / "m"
    hier_select.train({"data": data, "training": {"output_dir": str(folder)}}, rows[:20])
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "0.docx").write_bytes(b"PK")  # The first record has no values.
    write_pdf(inbox / "1.pdf", lines(text(41)))
    records = hier_select.predict(folder, inbox, highlight=tmp_path / "marked")
    for ending in ("csv", "parquet", "txt", "xlsx"):
        records.save(tmp_path / f"a.{ending}")
    quote = "The number of this order is C-141."
    row = records.to_pandas().iloc[1]
    assert (row["Order"], row["quote(Order)"], row["page(Order)"]) == ("C-141", quote, 1)
    assert ("label" in row, quote in (tmp_path / "a.csv").read_text("utf-8")) == (with_labels, True)
    stored = pyarrow.parquet.read_table(tmp_path / "a.parquet")["fields"].to_pylist()
    assert stored == [record["fields"] for record in records]
    assert re.search(rf"Order: C-141 .*\n +{quote} \[p. 1\]", (tmp_path / "a.txt").read_text())
    table = list(openpyxl.load_workbook(tmp_path / "a.xlsx")["Table"].values)
    start = table[0].index("Order")
    assert [row[start : start + 3] for row in table[1:]] == [
        ("not read", None, None),
        ("C-141", quote, 1),
    ]
    assert comments(tmp_path / "marked/1.pdf")[-1] == "Order"

    wrong = [rows[20] | {"Order": "C-520"}, *rows[21:]]
    figures = hier_select.evaluate(folder, wrong, by="site", against=folder)
    assert (figures["field_f1"], figures["field_f1_difference"]) == (0.9, 0)
    assert [group["field_f1"] for group in figures["by"].values()] == [0.8, 1]
    recipe = {"data": data, "training": {"folds": 3}}
    figures = hier_select.cross_validate(recipe, rows, output=tmp_path / "held.csv")
    held = list(csv.DictReader(io.StringIO((tmp_path / "held.csv").read_text("utf-8-sig"))))
    assert [row["Order"] for row in held] == [row["Order"] for row in rows]
    assert (figures["field_f1"], "accuracy" in figures) == (1, with_labels)
