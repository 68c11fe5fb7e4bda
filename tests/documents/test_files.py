"""Files as people save them give the clean file's rows, or a message with the cause."""

import csv
import io
import json

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest

from hier_select import InputError
from hier_select.data.columns import LabelledColumns
from hier_select.data.source import Source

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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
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
    assert (row.document.cells, row.label) == ([["good .", "very . good"]], "10")


def test_erasers_layout(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("it is long .\nit is very dull .\n")
    evidence = {"docid": "a.txt", "start_token": 6, "end_token": 8, "start_sentence": -1}
    (tmp_path / "val.jsonl").write_text(
        json.dumps({"annotation_id": "a.txt", "classification": "NEG", "evidences": [[evidence]]})
    )
    (row,) = Source(str(tmp_path), LabelledColumns(rationale="rationales")).examples("validation")
    assert [row.document.text[a:b] for a, b in row.gold] == ["very dull"]


def test_real_corpora(real_data):
    reuters = list(
        Source(
            str(real_data / "reuters21578"), LabelledColumns(["title", "text"], label="topics")
        ).examples("train", True)
    )
    assert len(reuters) == 7770
    eraser = Source(
        str(real_data / "formats/eraser_movies"), LabelledColumns(rationale="rationales")
    )
    assert sum(bool(row.gold) for split in eraser.splits for row in eraser.examples(split)) == 18


def texts(data, **options):
    return [row.document.text for row in Source(data, **options).examples("test")]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("a.csv", 'text\nfine\n""\ntext\n\nbad, sadly\n', ["fine", "", "text", "bad, sadly"]),
        ("a.csv", "text\nfine\nText; no more\n", ["fine", "Text; no more"]),
        ("a.csv", 'id,text\n"",""\n,\n', [""]),
        ("a.csv", 'id,"Your\nname",text\n1,Al,fine\n', ["fine"]),
        ("a.tsv", 'text\tlabel\n"Big" fun\t1\n"Dull\t0\n', ['"Big" fun', '"Dull']),
        ("a.tsv", 'text\tlabel\n"""Big"" fun"\t1\n', ['"Big" fun']),
        ("a.txt", "id\ttext\tlabel\n7\tfine\tpos\n8\tbad\tneg\n", ["fine", "bad"]),
        ("a.txt", "Text, I say\nfine\n", ["Text, I say", "fine"]),
        ("a.txt", "__label__a __label__b fine food\n", ["fine food"]),
        (
            "a.csv",
            "text\n\"['One. Two.', 'Three']\"\n['Four' 'Five']\n",
            ["One. Two.\nThree", "Four\nFive"],
        ),
        ("a.csv", "text\n['quoted']\nplain\n", ["['quoted']", "plain"]),
    ],
)
def test_every_row_is_read(tmp_path, name, content, wanted):
    assert texts(write(tmp_path, {name: content})) == wanted


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tsv", 'text\tlabel\n"Big\t1\nfun"\t0\n', "1 rows if its quote marks.*2 if"),
        ("a.csv", "text\nid,text\n1,a\n2,b\n", "header in row 1 or in row 2"),
        ("a.csv", "text\na\rb\n", "carriage return"),
        ("a.json", '{"text": ["a", "b"], "label": [1, 2]}', "one row of lists, or columns"),
    ],
)
def test_two_readings_are_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        texts(write(tmp_path, {name: content}))


def test_rows_read_and_skipped_are_reported(tmp_path, caplog):
    content = "My notes\ntext,label\na,x\n,\ntext,label\nb,NULL\nc,y\n"
    assert len(read(write(tmp_path, {"a.csv": content}))) == 2
    assert (
        "a.csv: 2. Skipped: 1 above the header, 1 empty, 1 repeating the header, 1 without a label."
    ) in caplog.text


def test_excels_line_breaks_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in [["text", "label", "sum"], ["one_x000D_\ntwo", "a", "=1+1"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx") == ["one\r\ntwo"]
    book.active.append(['=B2&"!"', "b"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="A3 holds a formula with no stored value"):
        texts(tmp_path / "a.xlsx")


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    pd.DataFrame(RECORDS).to_json(tmp_path / "a.json", orient=orient)
    assert read(tmp_path / "a.json") == ROWS


def test_python_input_with_missing_texts_and_whole_numbers(caplog):
    frame = pd.DataFrame({"id": [7, None, 9], "text": ["fine", None, np.array(["a", "b"])]})
    rows = [(row.id, row.document.text) for row in Source(frame).examples("test")]
    assert rows == [(7, "fine"), (1, ""), (9, "a\nb")]
    assert texts(["a", None, float("nan"), pd.NA]) == ["a", "", "", ""]
    assert texts(pd.Series(["a", None], dtype="string")) == ["a", ""]
    assert "missing or empty text, read as empty: 3" in caplog.text


ONE = "text,label\n{},x\n"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train_v1.csv", "train_v2.csv"], "several train splits"),
        (["train.csv", "train.jsonl"], "several train splits"),
        (["train.csv", "train2.csv"], "several train splits"),
        (["train_fold1.csv", "train_fold2.csv"], "several train splits"),
        (["train-00000-of-00003.csv", "train-00002-of-00003.csv"], "is one of 3"),
        (["train/1.txt", "bus/1.txt"], "may be a split, or a class beside bus"),
        (["train.txt", "bus.txt"], "may be a split, or one document"),
        (["train/a.rtf"], "neither documents nor a table"),
    ],
)
def test_folders_with_two_readings(tmp_path, names, cause):
    write(tmp_path, dict.fromkeys(names, ONE))
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize("name", ["train_{}.csv", "train/part-{}.csv", "train/{}.csv"])
def test_shards_are_joined_in_their_numbers_order(tmp_path, name):
    write(tmp_path, {name.format(n): ONE.format(n) for n in (10, 2, 1)})
    assert [row[1] for row in read(tmp_path)] == ["1", "2", "10"]


def test_unused_files_are_named(tmp_path, caplog):
    write(tmp_path, dict.fromkeys(["train.csv", "eval.csv", "testing.csv", "README.md"], ONE))
    assert list(Source(tmp_path).splits) == ["train"]
    assert ": eval.csv, testing.csv." in caplog.text


def test_no_split_or_unlabelled_folder_is_taken_for_a_class(tmp_path):
    names = [
        "my_train/a/1.txt",
        "my_train/unit_test/1.txt",
        "my_train/unsup/1.txt",
        "my_test/a/1.txt",
    ]
    write(tmp_path, dict.fromkeys(names, "Fine."))
    assert [row[2] for row in read(tmp_path)] == ["a", "unit_test"]
    assert [row[2] for row in read(tmp_path / "my_train")] == ["a", "unit_test"]


def test_a_saved_dataset_and_clashing_split_names(tmp_path):
    rows = datasets.Dataset.from_list(RECORDS)
    datasets.DatasetDict(train=rows).save_to_disk(tmp_path)
    assert read(tmp_path) == ROWS
    with pytest.raises(InputError, match="two names for one split"):
        texts({"dev": rows, "val": rows})


def test_quotations_match_across_white_space_and_an_ambiguous_one_is_reported(caplog):
    row = {
        "text": "a goodish plot ,\nand good acting , good",
        "gold": ["plot , and", "good", "good"],
    }
    (found,) = Source([row], LabelledColumns(rationale="gold")).examples("test")
    assert found.gold == [(10, 20), (21, 25), (35, 39)]
    assert "Ambiguous gold quotations" in caplog.text


def test_gold_offsets_over_several_columns_get_a_warning(caplog):
    row = {"title": "Hi", "text": "there", "gold": [[0, 2]]}
    list(Source([row], LabelledColumns(["title", "text"], rationale="gold")).examples("test"))
    assert "joined by one newline" in caplog.text
