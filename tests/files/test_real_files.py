"""Files that other programs wrote."""

import os
from pathlib import Path

import pytest

from benchmarks.document_files import reference_words, words
from hier_select import InputError
from hier_select.data.files import read_document

DATA = Path(os.environ.get("HIER_SELECT_DATA") or Path(__file__).parents[3] / "shared" / "data")
pytestmark = pytest.mark.skipif(
    not DATA.is_dir(), reason="HIER_SELECT_DATA does not name a folder of the real data sets"
)


def test_only_the_unreadable_samples_are_refused():
    refused = []
    for path in sorted((DATA / "files").glob("*/*")):
        try:
            read_document(path)
        except InputError:
            refused.append(path.name)
    assert refused == ["empty.docx", "grayscale-image.pdf", "libreoffice-writer-password.pdf"]


@pytest.mark.parametrize(
    ("name", "quotation"),
    [
        ("pdf/multicolumn.pdf", "consectetuer adipiscing elit. Ut purus elit, vestibulum ut"),
        ("pdf/scotus-transcript-p1.pdf", "came on for oral argument before the Supreme Court"),
        ("pdf/nics-background-checks-2015-11-rotated.pdf", "\nAlaska\t209\t3,062\t"),
        ("pdf/issue-67-example.pdf", "保证季度报告内容的真实、准确、完整"),
        ("docx/text-box.docx", "Datum plane"),
        ("docx/test63.docx", "\n45. Finally, it seems to me"),
        ("eml/raw_email.eml", "제 이름은 Jamis입니다."),
        ("html/hukumusume.html", "肉をくわえたイヌが、橋を渡っていました。"),
    ],
)
def test_quotation_is_read_once(name, quotation):
    assert read_document(DATA / "files" / name).text.count(quotation) == 1


def test_contract_loses_its_footers():
    (path,) = (DATA / "cuad_pdf" / "test").glob("*10.12_11900227*")
    text = read_document(path).text
    assert "Source:" not in text
    assert "All Customer Locations in excess of 25 secured during" in text


@pytest.mark.parametrize("name", ["EWCA/judgments_test1", "UKFTT/judgments_test38"])
def test_judgment_has_the_words_and_numbers_of_its_reference(name):
    path = DATA / "uk_docx" / f"{name}.docx"
    assert words(read_document(path).text) == reference_words(path.with_suffix(".xml"))
