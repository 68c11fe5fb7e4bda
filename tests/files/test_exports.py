"""Tables as other tools export them, and folders as people keep them."""

import openpyxl
import pytest

from hier_select import InputError
from hier_select.data.source import Source


def rows(path):
    return [(row.document.text, row.label) for row in Source(path).examples("test")]


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "doccano.csv",
            "id,text,label,Comments\n1,One,Tax#Pay,\n2,Two,C#,\n",
            [("One", ["Tax", "Pay"]), ("Two", "C#")],
        ),
        (
            "qualtrics.csv",
            'V,text\nWhen,Why?\n"{""ImportId"":""v""}","{""ImportId"":""QID1""}"\nMay,One\n',
            [("One", None)],
        ),
        ("qualtrics.csv", "ResponseId,text\nResponse ID,Why?\nR_1,One\n", [("One", None)]),
        ("tabs.tsv", 'text\tlabel\n"One" more\ta\t\n', [('"One" more', "a")]),
        ("tabs.tsv", 'text\tlabel\t\n"One" more\ta\n', [('"One" more', "a")]),
    ],
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_exports(tmp_path, name, content, expected, codec):
    (tmp_path / name).write_bytes(content.encode(codec))
    assert rows(tmp_path / name) == expected


def test_merged_cells_fill_their_rows_and_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    old, sheet = book.active, book.create_sheet()
    for row in [("text", "label"), ("One", "a"), ("Two",), ("Three",), ("Four", "b")]:
        old.append(row[:1])
        sheet.append(row)
    sheet.merge_cells("B2:B3")
    old.sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "a.xlsx")
    assert rows(tmp_path / "a.xlsx") == [("One", "a"), ("Two", "a"), ("Three", None), ("Four", "b")]


def test_links_lead_to_each_folder_once(tmp_path):
    write(tmp_path, "data/b/1.txt", "elsewhere/2.txt", "outside.txt")
    links = {"self": ".", "again": ".", "a": "b", "b/up": "..", "top": "..", "loop": "loop"}
    links |= {"c": "../elsewhere", "d": "../elsewhere", "../elsewhere/back": "../data"}
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(target)
    assert rows(tmp_path / "data") == [("data/b/1.txt", "b"), ("elsewhere/2.txt", "c"), ("", None)]


@pytest.mark.parametrize(
    "names",
    [
        ("a.md", "test/b.md"),
        ("a.txt", "Training/b.txt"),
        ("2024/may/a.md", "test/old/b.md"),
        ("a.md", "train/b.md", "test/c.md"),
        ("a.md", "test results.csv"),
    ],
)
def test_a_name_like_a_split_hides_no_document(tmp_path, names):
    write(tmp_path, *names)
    with pytest.raises(InputError, match="may be a split, or part of the documents beside"):
        rows(tmp_path)
