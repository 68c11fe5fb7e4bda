"""Highlights are checked with a second PDF library, and on rendered pages."""

import numpy as np
import pypdfium2
import pytest
from pypdf import PdfReader

from hier_select import InputError
from hier_select.data.files import read_document
from hier_select.data.files.highlight import highlight_pdf

from .pdfs import HEIGHT, TWO_COLUMNS, lines, write_pdf


def highlight(path, quotation, label="Delivery"):
    start = read_document(path).text.index(quotation)
    copy = path.parent / "marked" / path.name
    highlight_pdf(path, copy, [(start, start + len(quotation), label)])
    return copy


def annotations(path):
    return [[a.get_object() for a in page.get("/Annots", [])] for page in PdfReader(path).pages]


def covered_text(path, number=0):
    """The text under each quadrilateral of the page's first annotation."""
    quads = np.array(annotations(path)[number][0]["/QuadPoints"], float).reshape(-1, 4, 2)
    with pypdfium2.PdfDocument(path) as pdf:
        pdf[number].set_rotation(0)
        textpage = pdf[number].get_textpage()
        return [textpage.get_text_bounded(*q.min(0) + 1, *q.max(0) - 1).strip() for q in quads]


@pytest.mark.parametrize("crop", [None, (30, 30, 580, 590)])
@pytest.mark.parametrize(("turns", "rotate"), [(0, 0), (0, 90), (1, 90), (2, 0), (3, 270)])
def test_highlight_across_columns(tmp_path, turns, rotate, crop):
    items = [(x, y + 200, text) for x, y, text in sorted(TWO_COLUMNS, key=lambda item: item[1])]
    path = write_pdf(tmp_path / "a.pdf", items, turns=turns, rotate=rotate, crop=crop)
    original = path.read_bytes()
    copy = highlight(
        path, "goods that arrive late or that do not match the order, and need not pay"
    )
    expected = ["goods that arrive late", "or that do not match the order, and need", "not pay"]
    assert covered_text(copy) == expected
    assert PdfReader(copy).pages[0].rotation == rotate
    assert read_document(copy) == read_document(path)
    assert path.read_bytes() == original


def test_highlight_across_pages_and_a_hyphen(tmp_path):
    first = lines("It  is   agreed that the supplier owes the buyer a full indem-")
    path = write_pdf(tmp_path / "a.pdf", first, lines("nification. Nothing else."), lines("End."))
    copy = highlight(path, "a full indemnification.", "Haftung § 保証")
    assert [covered_text(copy, page) for page in (0, 1)] == [["a full indem-"], ["nification."]]
    found = [[(a["/Subtype"], a["/Contents"]) for a in page] for page in annotations(copy)]
    assert found == [[("/Highlight", "Haftung § 保証")]] * 2 + [[]]


def test_rendered_colour_is_on_the_words(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [(100, 200, "aaaa bbbb cccc")], font="Courier")
    copy = highlight(path, "bbbb")
    with pypdfium2.PdfDocument(copy) as pdf:
        pixels = pdf[0].render().to_numpy().astype(int)
    rows, columns = np.nonzero(np.ptp(pixels[..., :3], axis=2) > 30)
    assert (columns.min(), columns.max()) == pytest.approx((130, 154), abs=1.5)
    assert (rows.min(), rows.max()) == pytest.approx((192, 202), abs=3)
    left, top, right, _, _, bottom, *_ = annotations(copy)[0][0]["/QuadPoints"]
    assert left < right
    assert bottom < HEIGHT - 200 < top


def test_original_is_never_the_destination(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", TWO_COLUMNS)
    original = path.read_bytes()
    (tmp_path / "soft.pdf").symlink_to(path)
    (tmp_path / "hard.pdf").hardlink_to(path)
    for name in ("a.pdf", "soft.pdf", "hard.pdf", "missing/../a.pdf"):
        with pytest.raises(InputError, match="is the original"):
            highlight_pdf(path, tmp_path / name, [(0, 3, "x")])
    assert path.read_bytes() == original


def test_span_outside_the_text_writes_nothing(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", TWO_COLUMNS)
    with pytest.raises(InputError, match="outside the text"):
        highlight_pdf(path, tmp_path / "b.pdf", [(0, 10_000, "x")])
    assert list(tmp_path.iterdir()) == [path]
