"""The workbook's three sheets, for `predict`, for a review and for an LLM's labels."""

import errno
import gc
import io
import tempfile
import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlsxwriter.packager
from hypothesis import example, given
from hypothesis import strategies as st

import hier_select
from examples.generate_reviews import reviews
from hier_select.data.tasks.classification import Classification
from hier_select.output.workbook import CUT_MARK, Sheets, cell_text
from hier_select.output.worksheet import FastWorksheet
from hier_select.runtime.fields.spec import FieldSpec
from hier_select.storage.config import NgramConfig
from hier_select.storage.loading import saved_config

from .files.pdfs import lines, write_pdf
from .models import ROOT

STORED = ROOT / "tests/fixtures/format-3"
GOOD, BAD, PLAIN = "The soup was perfect.", "The fish was dreadful.", "We went there on Friday."


def rows_of(sheet):
    header, *rows = sheet.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def workbook(records, tmp_path):
    records.save(tmp_path / "a.xlsx")
    return openpyxl.load_workbook(tmp_path / "a.xlsx")


def reviewed(records, kind):
    file = io.BytesIO()
    sheets = Sheets(
        file, NgramConfig.from_dict(saved_config(STORED / kind)).labels, kind == "questions"
    )
    sheets.write(records)
    sheets.close()
    return openpyxl.load_workbook(file)


def coloured(row):
    return [cell.value for cell in row if cell.fill.fill_type]


def test_table_has_each_labels_answer_quote_and_page(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    write_pdf(inbox / "=both.pdf", lines(GOOD), lines(BAD))
    (inbox / "damaged.docx").write_bytes(b"PK\3\4")
    (inbox / "good.html").write_text(f"<p>{GOOD}</p>")
    book = workbook(hier_select.predict(STORED / "ngrams_labels", inbox, top_k=1), tmp_path)
    assert (book.sheetnames, book.active.title) == (["Answers", "Evidence", "Table"], "Table")
    assert [row[:8] for row in book["Table"].values] == [
        ("id", "neg", "neg: quote", "neg: page", "pos", "pos: quote", "pos: page", "answered by"),
        ("=both.pdf", "yes", BAD, 2, "yes", GOOD, 1, "model"),
        ("damaged.docx", "not read", None, None, "not read", None, None, None),
        ("good.html", "no", None, None, "yes", GOOD, None, "model"),
    ]
    assert [(row[:2], row[4:]) for row in book["Answers"].values] == [
        (("id", "label"), ("neg", "pos")),
        (("=both.pdf", "neg, pos"), ("yes", "yes")),
        (("damaged.docx", "not read"), (None, None)),
        (("good.html", "pos"), ("no", "yes")),
    ]
    assert [row[:2] + row[3:] for row in book["Evidence"].values][:3] == [
        ("id", "label", "page", "last page", "evidence", "vote"),
        ("=both.pdf", "neg", 2, 2, BAD, "for"),
        ("=both.pdf", "pos", 1, 1, GOOD, "for"),
    ]
    sheet = book["Answers"]
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("B2", "A1:F4")
    assert (sheet["A2"].data_type, sheet["A2"].quotePrefix) == ("s", True)


def test_a_sentence_against_the_answer_is_marked_and_is_never_the_quote(tmp_path):
    text = f"{BAD} {GOOD} The bread was superb."
    records = hier_select.predict(STORED / "ngrams", [text])
    book = workbook(records, tmp_path)
    assert [row["vote"] for row in rows_of(book["Evidence"])] == ["against", "for", "for"]
    (row,) = rows_of(book["Table"])
    best = max(records[0]["rationale"], key=lambda entry: entry["logits"]["pos"])["text"]
    assert (row["text"], row["label"], row["quote"]) == (text, "pos", best)
    assert row["score"] == pytest.approx(records[0]["score"])


def test_a_near_miss_shows_its_sentence_and_is_no_evidence(tmp_path):
    (record,) = records = hier_select.predict(STORED / "ngrams_labels", [f"{GOOD} {PLAIN}"])
    record["label_rationales"]["neg"] = [record["rationale"][1] | {"against": True}]
    for probability, quote in ((0.05, None), (0.25, f"Near miss, 25%: {PLAIN}")):
        record["probabilities"]["neg"] = probability
        book = workbook(records, tmp_path)
        assert list(book["Table"].values)[1][2:4] == ("no", quote)
        assert {row["label"] for row in rows_of(book["Evidence"])} == {"pos"}


def test_questions_share_their_documents_row(tmp_path):
    rows = [{"text": f"{GOOD} {BAD}", "query": f"How was the {x}?"} for x in ("soup", "fish")]
    book = workbook(hier_select.predict(STORED / "questions", rows, top_k=1), tmp_path)
    assert list(book["Answers"].values)[1:] == [(0, None, "pos", "neg")]
    assert list(book["Table"].values)[1:] == [
        (0, f"{GOOD} {BAD}", "pos", GOOD, "neg", BAD, "model", None)
    ]


def test_regression_and_no_rows(tmp_path):
    records = hier_select.predict(STORED / "ngrams_regression", [GOOD])
    book, value = workbook(records, tmp_path), pytest.approx(records[0]["label"])
    assert rows_of(book["Answers"]) == [{"id": 0, "label": value, "warning": None}]
    assert list(book["Table"].values)[1] == (0, GOOD, value, GOOD, "model", None)
    assert list(workbook(records[:0], tmp_path)["Answers"].values) == [("id", "label", "warning")]


def test_peoples_cells_are_told_from_the_models():
    records = hier_select.predict(STORED / "ngrams_labels", [f"{GOOD} {PLAIN}"] * 3)
    marked = {"start": len(GOOD) + 1, "end": len(GOOD) + 1 + len(PLAIN), "by": "reviewer"}
    records[0].update(label=["neg", "pos"], by="reviewer and model", by_label={"neg": "reviewer"})
    records[0]["label_rationales"]["neg"] = [marked]
    records[1]["by"] = "model"
    records[2].update(label=None, by=None, probabilities={})
    book = reviewed(records, "ngrams_labels")
    assert [row[2:7] for row in book["Table"].values][1:] == [
        ("yes", PLAIN, "yes", GOOD, "reviewer: neg; model: the rest"),
        ("no", None, "yes", GOOD, "model"),
        (None, None, None, None, None),
    ]
    assert list(map(coloured, book["Table"].rows))[1:] == [["yes", PLAIN], [], []]
    first = rows_of(book["Answers"])[0]
    assert (first["neg"], first["pos"]) == ("yes (reviewer)", "yes")


def test_an_llms_labels_are_called_model_labelled(tmp_path):
    records = hier_select.predict(STORED / "ngrams", [GOOD])
    records[0].update(model_labelled=True, llm="tiny", shortlisted=False)
    for sheet in workbook(records, tmp_path):
        assert rows_of(sheet)[0]["answered by"] == "model-labelled (tiny)"


@given(st.lists(st.text(" \n\r\t\0<>&\"'é\uffff") | st.floats(-1e300, 1e300), max_size=9))
@example(["_x000D_", "<r>a</r>", "</t></is>", "&amp;", 10**14, 1e-7])
def test_the_fast_worksheet_writes_what_xlsxwriter_does(values):
    def written(kind):
        with xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": True}) as book:
            sheet, style = book.add_worksheet("Sheet", kind), book.add_format({"bold": True})
            for column, value in enumerate(values):
                if isinstance(value, str):
                    sheet.write_string(0, column, cell_text(value), style)
                else:
                    sheet.write_number(0, column, value, style)
        xml = zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml")
        return xml.replace(b' xml:space="preserve"', b"")

    assert written(FastWorksheet) == written(None)


def test_cells_are_escaped_and_cut(tmp_path):
    assert cell_text("\x00 \uffff \ud800") == "\\x00 \ufffd \\ud800"
    cut = cell_text("😀" * 20_000)
    assert cut.endswith("😀" + CUT_MARK)
    assert 32_766 <= len(cut.encode("utf-16-le")) // 2 <= 32_767
    names = ["<r><t>x</t></r>", "_x0041_", "{=1+1}", "https://example.com", 10**17]
    rows = [{"id": name, "text": f"{GOOD} " * 2000} for name in names]
    found = rows_of(workbook(hier_select.predict(STORED / "ngrams", rows), tmp_path)["Table"])
    assert [openpyxl.utils.escape.unescape(row["id"]) for row in found] == list(map(str, names))
    assert found[0]["text"].endswith(CUT_MARK)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")  # Errors in a destructor are warnings to pytest.
@pytest.mark.parametrize("full", ["the output's disk", "the temporary disk"])
def test_a_full_disk_gives_one_error_and_leaves_nothing(tmp_path, monkeypatch, full):
    records, output = hier_select.predict(STORED / "ngrams", reviews(5, 1)), tmp_path / "a.xlsx"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if full == "the temporary disk":
        monkeypatch.setattr(xlsxwriter.packager.Packager, "_write_styles_file", fail)
    elif not (output := ROOT.joinpath("/dev/full")).exists():
        pytest.skip("needs /dev/full")
    with pytest.raises(OSError, match="No space"):
        records.save(output, "xlsx")
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def value(text, page=None):
    entry = {"value": text, "text": "soup", "start": 4, "end": 8, "score": 0.9, "sentence": GOOD}
    return entry | ({"page": page} if page else {})


@pytest.mark.parametrize(
    ("kind", "values", "cell", "number_format"),
    [
        ("date", ["2014-05-08"], datetime(2014, 5, 8), "yyyy-mm-dd"),
        ("date", ["2014-05"], "2014-05", "General"),
        ("date", ["1850-05-08"], "1850-05-08", "General"),
        ("number", ["-1234.5"], -1234.5, "General"),
        ("number", ["8.6%"], 0.086, "0.0%"),
        ("money", ["1234.5 USD"], 1234.5, '#,##0.00" USD"'),
        ("pattern", ["000123"], "000123", "General"),
        ("name", ["Acme", "Bolt"], "Acme; Bolt", "General"),
        ("place", [], None, "General"),
    ],
)
def test_a_value_is_a_real_cell_beside_its_quote(kind, values, cell, number_format):
    (record,) = hier_select.predict(STORED / "ngrams", [GOOD])
    for key in ("label", "score", "probabilities", "rationale"):  # The model has only a field.
        del record[key]
    record["fields"] = {"F": list(map(value, values))}
    file, spec = io.BytesIO(), FieldSpec("F", kind, pattern=r"\d+" if kind == "pattern" else None)
    sheets = Sheets(file, Classification([]), False, [spec])
    sheets.write([record])
    sheets.close()
    book = openpyxl.load_workbook(file)
    assert list(book["Table"].values) == [
        ("id", "text", "F", "F: quote", "answered by", "warning"),
        (0, GOOD, cell, GOOD if values else None, "model", None),
    ]
    assert book["Table"]["C2"].number_format == number_format
    assert rows_of(book["Answers"])[0]["F"] == (values[0] if kind == "money" else cell)
    assert [row["label"] for row in rows_of(book["Evidence"])] == [f"F: {own}" for own in values]
