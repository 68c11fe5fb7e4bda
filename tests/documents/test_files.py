"""Files as people save them give the clean file's rows, or a message with the cause."""

import csv
import io
import json

import datasets
import openpyxl
import pytest

from hier_select import InputError
from hier_select.documents.corpus import Source
from hier_select.labels import Labels, clean_label

HEADER = ["id", "text", "label"]
ROWS = [["007", "NA", "pos"], ["008", 'Café, "so" good;\nreally.', "neg"], ["009", "null", "pos"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read(path, split="train", **options):
    rows = Source(str(path), **options).examples(split, labelled=True)
    return [[row.id, row.document.text, row.label] for row in rows]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


VARIANTS = {
    "clean.csv": table([HEADER, *ROWS]),
    "bom.csv": "\ufeff" + table([HEADER, *ROWS], lineterminator="\r\n"),
    "semicolons.csv": table([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": table([HEADER, *ROWS], delimiter="\t"),
    "quoted.CSV": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "empty_rows.csv": table([[], HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:], []]),
    "title.csv": table([["Reviews, March"], ["text"], [], HEADER, *ROWS]),
    "case.csv": table([["ID", " Text ", "LABEL"], *ROWS]),
    "trailing.csv": table([[*row, ""] for row in [HEADER, *ROWS]]),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name].encode())
    assert read(tmp_path / name) == ROWS


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Reviews"], [], HEADER, [7, *ROWS[0][1:]], [], *ROWS[1:]]:
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == ROWS


def test_class_labels_keep_their_names_in_parquet_and_from_the_hub(tmp_path, monkeypatch):
    rows = datasets.Dataset.from_list(RECORDS).class_encode_column("label")
    rows.to_parquet(tmp_path / "train-00000-of-00001.parquet")
    assert read(tmp_path) == ROWS
    monkeypatch.setattr(
        datasets,
        "load_dataset",
        lambda name, revision: {"train": rows} if revision == "r" else None,
    )
    assert read("someone/reviews", hub={"revision": "r"}) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_that_the_error_names(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(VARIANTS["clean.csv"].encode(encoding))
    with pytest.raises(InputError, match=r"--data\.encoding"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "text,label\n", "no labelled rows"),
        ("a.csv", "review,label\nx,y\n", "no column 'text'.*review, label"),
        ("a.csv", "text,label\nGood, really,pos\n", "line 2.*3 cells"),
        ("a.csv", 'text,label\n"Good,pos\nBad,neg\n', "line 2: a quote is unmatched"),
        ("a.csv", "text,Text,label\na,b,c\n", "two columns"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text"', "line 2 is not JSON"),
        ("a.parquet", "text,label", "damaged"),
        ("a.xlsx", "text,label", "damaged"),
        ("a.pkl", "x", "Save it as"),
    ],
)
def test_refusals(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_a_document_past_the_limit_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(f"id,text,label\nhuge,{'x' * 5_000_001},pos\n")
    with pytest.raises(InputError, match=r"Row huge.*5,000,000"):
        read(tmp_path / "a.csv")


def test_rows_without_a_label_are_reported(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("text,label\nGood,pos\nUnknown,\n")
    assert read(tmp_path / "a.csv") == [[0, "Good", "pos"]]
    assert "line 3" in caplog.text


def test_a_folder_for_each_class(tmp_path):
    for name in ("pos/1.txt", "neg/1.txt", "neg/.DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name[:3].upper())
    assert read(tmp_path) == [["neg/1.txt", "NEG", "neg"], ["pos/1.txt", "POS", "pos"]]


def test_tangs_layout(tmp_path):
    (tmp_path / "imdb.dev.txt.ss").write_text("u\t\tp\t\t10\t\tgood . <sssss> very . good\n")
    (row,) = Source(str(tmp_path)).examples("validation")
    assert (row.document.cells, row.label) == ([["good .", "very . good"]], 10)


def test_erasers_layout(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("it is long .\nit is very dull .\n")
    evidence = {"docid": "a.txt", "start_token": 6, "end_token": 8, "start_sentence": -1}
    (tmp_path / "val.jsonl").write_text(
        json.dumps({"annotation_id": "a.txt", "classification": "NEG", "evidences": [[evidence]]})
    )
    (row,) = Source(str(tmp_path), rationale_column="rationales").examples("validation")
    assert [row.document.text[a:b] for a, b in row.gold] == ["very dull"]


def test_real_corpora(real_data):
    reuters = list(
        Source(str(real_data / "reuters21578"), ["title", "text"], "topics").examples("train", True)
    )
    assert len(reuters) == 7770
    eraser = Source(str(real_data / "formats/eraser_movies"), rationale_column="rationales")
    assert sum(bool(row.gold) for split in eraser.splits() for row in eraser.examples(split)) == 18


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1", 1),
        ("1.0", 1),
        ("2,5", 2.5),
        ("007", "007"),
        ("NA", "NA"),
        (" ", None),
        ("['a', 'b']", ["a", "b"]),
        ("1,000", "1,000"),
    ],
)
def test_label_cells(cell, value):
    assert clean_label(cell) == value


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["pos", "Pos", "neg"], "only in case"),
        (["pos", "pos ", "neg"], "only in case"),
        (["pos"], "two labels"),
        (list(range(10_001)), "Row 10000"),
    ],
)
def test_bad_label_sets(cells, cause):
    with pytest.raises(InputError, match=cause):
        Labels.infer(cells, range(len(cells)))
