"""Files as data: from a folder or a table of paths to records, sheets and highlighted copies."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pypdf
import pytest

import hier_select
from examples.generate_contracts import write_contracts
from hier_select import InputError
from hier_select.data.columns import LabelledColumns
from hier_select.data.source import Source

from .pdfs import SCAN, lines, write_pdf

CLAUSES = {
    "Audit": "The buyer may audit the books of the seller.",
    "Law": "This agreement is governed by the laws of Ohio.",
}
FILLER = ["Notices must be in writing.", "Invoices are due monthly.", "Headings have no effect."]
FOOTER = (72, 770, "Source: ACME INC, 10-K, 1/1/2020")
BROKEN_CLAUSE = (
    [*lines("Neither party may assign this Agreement or its rights without the prior"), FOOTER],
    [*lines("written consent of the other party, except to an Affiliate."), FOOTER],
)


def train(folder, rows=None, **data):
    recipe = {"data": data, "model": {"sentence_pooling": {"k": 1}}}
    return hier_select.train({**recipe, "training": {"output_dir": str(folder)}}, rows)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A multi-label model that selects one sentence for each label."""
    folder, rows = tmp_path_factory.mktemp("model"), []
    for number in range(48):
        labels = [name for bit, name in enumerate(CLAUSES) if number >> bit & 1]
        parts = [f"This is contract {number}.", *map(CLAUSES.get, labels), FILLER[number % 3]]
        evidence = [{"label": name, "spans": [CLAUSES[name]]} for name in labels]
        rows.append({"text": " ".join(parts), "label": labels, "evidence": evidence})
    train(folder, rows, rationale_column="evidence")
    return hier_select.load(folder), folder


@pytest.fixture
def inbox(tmp_path):
    folder = tmp_path / "inbox"
    (folder / "sub").mkdir(parents=True)
    write_pdf(folder / "0-scan.pdf", [SCAN])
    write_pdf(folder / "both.pdf", lines(CLAUSES["Audit"]), lines(CLAUSES["Law"]))
    (folder / "damaged.docx").write_bytes(b"PK\3\4")
    (folder / "law.html").write_text(f"<p>{CLAUSES['Law']}</p>")
    (folder / "old.rtf").write_text("{}")
    write_pdf(folder / "sub/partly.pdf", lines(CLAUSES["Audit"]), [SCAN])
    return folder


def sheets(path):
    return {
        sheet.title: [list(row) for row in sheet.values] for sheet in openpyxl.load_workbook(path)
    }


def comments(path):
    pages = pypdf.PdfReader(path).pages
    return [[note.get_object()["/Contents"] for note in page.get("/Annots", [])] for page in pages]


def test_a_folder_gives_a_record_for_each_file(model, inbox, cli):
    records = cli("predict", model[1], inbox, "--min-score", 0.5)
    assert [(r["id"], r["label"], r["abstained"]) for r in records] == [
        ("0-scan.pdf", None, True),
        ("both.pdf", ["Audit", "Law"], False),
        ("damaged.docx", None, True),
        ("law.html", ["Law"], False),
        ("old.rtf", None, True),
        ("sub/partly.pdf", ["Audit"], True),
    ]
    scan, both, damaged, html, unknown, partly = records
    assert list(scan) == list(both)
    assert scan["warning"].startswith("0-scan.pdf cannot be read. It is a scan")
    assert "damaged" in damaged["warning"]
    assert "kind is unknown" in unknown["warning"]
    assert "scan on page 2" in partly["warning"]
    assert "partly.pdf: The scan on page 2" in cli.stderr
    text = hier_select.read_document(inbox / "both.pdf").text
    found = [(text[e["start"] : e["end"]], e["page"]) for e in both["rationale"]]
    assert found == [(CLAUSES["Audit"], 1), (CLAUSES["Law"], 2)]
    assert "page" not in html["rationale"][0]


def test_one_file_a_list_of_paths_and_a_table_agree(model, inbox, cli):
    (inbox / "list.csv").write_text("Path,note\nboth.pdf,a\nsub\\partly.pdf,b\ngone.pdf,c\n,d\n")
    table = cli("predict", model[1], inbox / "list.csv", "--file-column", "path")
    assert [(r["id"], r["label"]) for r in table] == [
        ("both.pdf", ["Audit", "Law"]),
        ("sub\\partly.pdf", ["Audit"]),
        ("gone.pdf", None),
        (3, None),
    ]
    assert table[2]["warning"] == "gone.pdf was not found."
    assert hier_select.predict(model[0], inbox / "both.pdf") == table[:1]
    assert model[0]([inbox / "both.pdf"])[0]["rationale"] == table[0]["rationale"]
    with pytest.raises(InputError, match="is not a table"):
        hier_select.predict(model[0], inbox, file_column="path")


def test_a_clause_runs_across_pages_without_its_footer(model, tmp_path):
    records = hier_select.predict(model[0], write_pdf(tmp_path / "a.pdf", *BROKEN_CLAUSE))
    (entry,) = records[0]["rationale"]
    assert "without the prior written consent" in entry["text"]
    assert (entry["page"], entry["fragment"]) == (1, None)
    # Text output quotes only for a label that was found, which this small model does not.
    label, (own,) = next(iter(records[0]["label_rationales"].items()))
    records[0]["label"], own["against"] = [label], False
    records.save(tmp_path / "a.txt")
    assert "Affiliate. [pp. 1–2]" in (tmp_path / "a.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It may be assigned " + "in part, " * 40 + "provided that we agree.", ["start", "end"]),
        ("We pay if: (a) it rains; or (b) it snows. Fine.", ["start", "middle", "end", None]),
        ("We pay if:\n\n(a) it rains; or\n\n(b) it snows.", ["start", "middle", "end"]),
        ("Great food and service\n\nBad parking there<br />We left early", [None] * 3),
        ('He said "Go." We went. they stayed.', [None] * 3),
        (["we came,", "we left"], [None] * 2),
    ],
)
def test_fragments_are_marked(model, text, expected):
    (record,) = hier_select.predict(model[0], [text], unselected=True)
    entries = sorted(record["rationale"] + record["unselected"], key=lambda entry: entry["index"])
    assert [entry["fragment"] for entry in entries] == expected


def test_unreadable_files_in_the_other_formats(model, inbox, tmp_path):
    records = hier_select.predict(model[0], inbox)
    for name in ("a.csv", "a.parquet", "a.txt", "a.html"):
        records.save(tmp_path / name)
    records.save(tmp_path / "eraser", "eraser")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        scan, both, *_ = csv.DictReader(file)
    assert (scan["label"], scan["p(Law)"], scan["warning"]) == ("", "", records[0]["warning"])
    assert both["rationale"] == "\n".join(CLAUSES.values())
    assert both["evidence(Law)"] == f"{CLAUSES['Law']} [p. 2]"
    rows = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist(maps_as_pydicts="strict")
    assert rows[:3] == list(records[:3])
    eraser = json.loads((tmp_path / "eraser").read_text().splitlines()[0])
    assert (eraser["classification"], eraser["warning"]) == (None, records[0]["warning"])
    assert "0-scan.pdf  not read" in (tmp_path / "a.txt").read_text("utf-8")
    for html in ((tmp_path / "a.html").read_text("utf-8"), records._repr_html_()):
        assert "0-scan.pdf cannot be read" in html
    assert '<span class="pages">p. 2</span>' in records._repr_html_()
    assert records.to_pandas()["label"].isna().sum() == 3


def test_highlights_never_replace_another_file(model, inbox, tmp_path, cli, refusal):
    original, marked = (inbox / "both.pdf").read_bytes(), tmp_path / "marked"
    for _ in range(2):  # The second run replaces the first one's copies.
        cli("predict", model[1], inbox, "--highlight", marked)
    assert comments(marked / "both.pdf") == [["Audit"], ["Law"]]
    assert comments(marked / "sub/partly.pdf") == [["Audit"], []]
    assert "is inside" in refusal("predict", model[1], inbox, "--highlight", inbox / "marked")
    with pytest.raises(InputError, match="is the original"):
        hier_select.predict(model[0], inbox / "both.pdf", highlight=inbox)
    shutil.copy(inbox / "both.pdf", marked)
    with pytest.raises(InputError, match="not a highlighted copy"):
        hier_select.predict(model[0], inbox, highlight=marked)
    assert (inbox / "both.pdf").read_bytes() == (marked / "both.pdf").read_bytes() == original


def test_copies_stay_in_their_folder(model, inbox, tmp_path):
    shutil.copy(inbox / "sub/partly.pdf", inbox / "sub/both.pdf")
    (inbox / "sub/list.csv").write_text("file\n../both.pdf\nboth.pdf\n")
    out = tmp_path / "out"
    hier_select.predict(model[0], inbox / "sub/list.csv", file_column="file", highlight=out)
    assert {path.name: comments(path) for path in out.iterdir()} == {
        "both.pdf": [["Audit"], ["Law"]],
        "both (2).pdf": [["Audit"], []],
    }


def test_training_on_class_folders_names_and_skips_unreadable_files(tmp_path, caplog):
    for label, clause in CLAUSES.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(8):
            write_pdf(tmp_path / f"data/{label}/{number}.pdf", lines(f"No {number}. {clause}"))
    write_pdf(tmp_path / "data/Law/scan.pdf", [SCAN])
    assert train(tmp_path / "model", path=str(tmp_path / "data"))["validation_accuracy"] == 1
    assert "scan.pdf cannot be read" in caplog.text
    assert "16. Skipped: 1 whose file cannot be read" in caplog.text
    metrics = hier_select.evaluate(tmp_path / "model", tmp_path / "data")
    assert (metrics["rows"], metrics["accuracy"]) == (16, 1)
    assert hier_select.cross_validate({"training": {"folds": 2}}, tmp_path / "data")["rows"] == 16


@pytest.mark.slow
def test_questions_are_asked_of_each_file(tmp_path):
    write_contracts(tmp_path)
    columns = {"query_column": "question", "label_column": "answer", "rationale_column": "clause"}
    table, folder = tmp_path / "reviewed.csv", tmp_path / "model"
    train(folder, table, file_column="contract", **columns)
    assert hier_select.evaluate(folder, table)["rows"] == 120  # The model remembers the column.
    write_pdf(tmp_path / "incoming/scan.pdf", [SCAN])
    records = hier_select.predict(folder, tmp_path / "incoming", output=tmp_path / "a.xlsx")
    header, *rows = sheets(tmp_path / "a.xlsx")["Answers"]
    assert (len(records), len(rows)) == (12, 6)
    assert dict(zip(header, rows[0], strict=True)) == {
        "id": "contract-60.pdf",
        **{record["query"]: record["label"] for record in records[:2]},
        "warning": None,
    }
    assert rows[-1][2:] == ["not read", "not read"]
    row = {"text": "Notices must be in writing.", "query": records[0]["query"]}
    assert hier_select.predict(folder, [row])[0]["rationale"][0]["text"] == row["text"]
    # A pipeline's inputs may be untrusted, so it reads no file that a string names.
    record = hier_select.load(folder)({**row, "contract": str(tmp_path / "incoming/scan.pdf")})
    assert record["rationale"][0]["text"] == row["text"]


@pytest.mark.parametrize(
    ("quotation", "expected"),
    [
        ("may assign this\nAgreement", "may assign this Agreement"),
        ("“except to an Afﬁl-\niate”", "except to an Affiliate"),
        (
            f"without the prior\n7\n{FOOTER[2]}\nwritten consent",
            "without the prior written consent",
        ),
        ("without the express written consent", None),
    ],
)
def test_quotations_copied_from_a_viewer(tmp_path, quotation, expected):
    rows = [{"file": write_pdf(tmp_path / "a.pdf", *BROKEN_CLAUSE), "clause": quotation}]
    examples = Source(rows, LabelledColumns(file="file", rationale="clause")).examples("all")
    if expected is None:
        with pytest.raises(InputError, match="is not in the text"):
            next(examples)
    else:
        (row,) = examples
        assert [row.document.text[start:end] for start, end in row.gold] == [expected]


def test_a_table_of_files_beside_their_folder(tmp_path):
    (tmp_path / "test").mkdir()
    (tmp_path / "test/a.md").write_text("Hello.")
    (tmp_path / "test.csv").write_text("file,id\ntest/a.md,first\n")
    (row,) = Source(tmp_path, LabelledColumns(file="file")).examples("test")
    assert (row.id, row.document.text, row.file.name) == ("first", "Hello.", "test/a.md")


def test_backslashes_in_a_file_are_text(tmp_path):
    rows = [{"text": text, "label": name} for name, text in CLAUSES.items()] * 6
    train(tmp_path / "model", rows, backslash_escapes=True)
    (tmp_path / "a.html").write_text(r"<p>The buyer may audit C:\new books today.</p>")
    (record,) = hier_select.predict(tmp_path / "model", tmp_path / "a.html")
    assert (
        record["rationale"][0]["text"] == record.text == r"The buyer may audit C:\new books today."
    )


def test_one_text_file_gets_a_hint(model, tmp_path, cli):
    (tmp_path / "letter.txt").write_text("Dear Sir,\nWe agree.\n")
    assert len(cli("predict", model[1], tmp_path / "letter.txt")) == 2
    assert "put it in a folder" in cli.stderr
    assert len(cli("predict", model[1], tmp_path)) == 1


@pytest.mark.slow
def test_no_heavy_library_is_imported(model, inbox, tmp_path):
    code = (
        "import sys; from hier_select.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'torch', 'transformers', 'datasets', 'sklearn', 'pandas'} & {*sys.modules}"
    )
    outputs = ["--output", tmp_path / "a.xlsx", "--highlight", tmp_path / "marked"]
    command = [sys.executable, "-c", code, "predict", model[1], inbox, *outputs]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
