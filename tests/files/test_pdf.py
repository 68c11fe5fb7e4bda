"""The layout of a PDF's text, and the PDFs that are refused."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from pypdf import PdfWriter

from hier_select import InputError
from hier_select.data.files import read_document

from .pdfs import LEFT, LOGO, RIGHT, SCAN, TWO_COLUMNS, TWO_COLUMNS_TEXT, lines, write_pdf

OPENING = """Neither party may assign this agreement, or any right under it, to a third
person or to an affiliate, whether by merger or otherwise, without the prior"""
CLOSING = "written consent of the other party."
CLAUSE = f"{OPENING} {CLOSING}".replace("\n", " ")
BODIES = [f"The {word} clause applies." for word in ("first", "second", "third", "fourth")]


@pytest.fixture
def read(tmp_path):
    return lambda *pages, **options: read_document(write_pdf(tmp_path / "a.pdf", *pages, **options))


def paragraphs(document):
    return document.text.split("\n\n")


def test_sentence_continues_across_pages_without_the_margins(read):
    def margins(number):
        source = (40, 785, "Source: ACME CORP, 10-K, 3/14/2019")
        return [source, (300, 750, str(number)), (72, 40, "Supply Agreement")]

    document = read(margins(7) + lines(OPENING, y=690), margins(8) + lines(CLOSING))
    assert document.text == CLAUSE
    assert document.page_starts == (0, CLAUSE.index("written"))
    assert [document.page_of(CLAUSE.index("written") + shift) for shift in (-2, 0)] == [1, 2]
    assert document.warnings == ()


@pytest.mark.parametrize(
    "footer", ["{}", "- {} -", "Page {} of 4", "A-{}", "{} / 4", "Acme Ltd | {} | Draft 2"]
)
def test_page_numbers_are_left_out(read, footer):
    pages = [[*lines(body), (280, 770, footer.format(n))] for n, body in enumerate(BODIES, 1)]
    assert paragraphs(read(*pages)) == BODIES


def test_page_numbers_in_the_middle_of_a_page(read):
    first = [*lines(OPENING), (300, 170, "4"), *lines(CLOSING, y=220), (300, 600, "5")]
    assert read(first).text == CLAUSE


@pytest.mark.parametrize(
    "opening", ["ARTICLE {}", "The fee in year {} is fixed.", "The supplier agrees as follows."]
)
def test_body_that_looks_alike_on_each_page_is_kept(read, opening):
    pages = [lines(f"{opening.format(n)}\n{body}", y=60) for n, body in enumerate(BODIES, 1)]
    expected = " ".join(f"{opening.format(n)} {body}" for n, body in enumerate(BODIES, 1))
    assert read(*pages).text.split() == expected.split()


def test_title_and_identical_pages_and_lone_numbers_are_kept(read):
    pages = [[(72, 40, "Lease"), *lines(body)] for body in BODIES]
    pages[0][0] = (72, 60, "Lease", 18)
    assert paragraphs(read(*pages)) == ["Lease", *BODIES]
    assert paragraphs(read(*[lines("Pay now.", y=50)] * 3)) == ["Pay now."] * 3
    assert read(lines("Units\n\n1\n\n2\n\n3")).text.split() == ["Units", "1", "2", "3"]


def test_headings_items_and_paragraphs_stay_apart(read):
    text = """1. Delivery
The supplier shall deliver all of the goods that the buyer orders within thirty
(30) days, unless one of the following events prevents it from doing so in time:
(a) a strike at the works of the supplier or at the works of any of its carriers; or
(b) a flood
• Notice is required

Payment Terms
The buyer shall pay each of the invoices that it receives from Northern Widget
Company within ten days."""
    expected = text.replace("thirty\n", "thirty ").replace("Widget\n", "Widget ")
    assert paragraphs(read(lines(text))) == list(filter(None, expected.split("\n")))


def test_item_number_drawn_after_its_text(read):
    items = [*lines(f"{BODIES[0]}\n{BODIES[1]}"), (50, 132, "(b)")]
    assert paragraphs(read(items)) == [BODIES[0], f"(b) {BODIES[1]}"]


def test_double_spacing_and_line_numbers(read):
    numbers = [(40, 120 + 24 * i, str(i + 1)) for i in range(25)]
    assert read(numbers + lines(f"{OPENING}\n{CLOSING}", step=24)).text == CLAUSE


@pytest.mark.parametrize(
    ("before", "after", "elsewhere", "word"),
    [
        ("indem-", "nification", "", "indemnification"),
        ("INDEM-", "NIFICATION", "", "INDEMNIFICATION"),
        ("non-", "exclusive", "", "non-exclusive"),
        ("non-", "exclusive", "It is nonexclusive.", "nonexclusive"),
        ("sub-", "licence", "No sub-licence exists.", "sub-licence"),
        ("Anglo-", "French", "", "Anglo-French"),
        ("out-of-", "pocket", "", "out-of-pocket"),
        ("30-", "day", "", "30-day"),
        ("pre-", "and post-closing", "", "pre- and post-closing"),
    ],
)
def test_hyphen_at_the_end_of_a_line(read, before, after, elsewhere, word):
    start = "The parties agree that this contract gives the buyer the"
    document = read(lines(f"{start} {before}\n{after} rights.\n\n{elsewhere}"))
    assert paragraphs(document)[0] == f"{start} {word} rights."


def test_hyphen_at_the_end_of_a_page(read):
    document = read(lines("The supplier owes the buyer a full indem-"), lines("nification."))
    assert document.text == "The supplier owes the buyer a full indemnification."
    assert document.text[document.page_starts[1] :] == "nification."


@pytest.mark.parametrize("order", ["columns", "right first", "rows", "shuffled"])
def test_two_columns_in_any_stream_order(read, order):
    items = {
        "columns": TWO_COLUMNS,
        "right first": sorted(TWO_COLUMNS, key=lambda item: -item[0]),
        "rows": sorted(TWO_COLUMNS, key=lambda item: item[1]),
        "shuffled": random.Random(0).sample(TWO_COLUMNS, len(TWO_COLUMNS)),
    }[order]
    title = (200, 90, "General Conditions of Purchase", 14)
    below = lines(f"{OPENING}\n{CLOSING}", y=200)
    assert paragraphs(read([*below, *items, title])) == [title[2], TWO_COLUMNS_TEXT, CLAUSE]


def test_three_columns_with_a_hanging_number(read):
    last = "Each party shall keep these\nterms secret for five years."
    items = lines(LEFT, x=20) + lines(RIGHT, x=230) + [(440, 120, "2.")] + lines(last, x=465)
    document = read(sorted(items, key=lambda item: item[1]))
    assert paragraphs(document) == [TWO_COLUMNS_TEXT, "2. " + last.replace("\n", " ")]


def test_double_spaces_that_line_up_are_not_a_gutter(read):
    text = """shall remain the sole and exclusive  property of the owner, and the team
shall have no right or title to any  part of them, and it shall have not
any right to sell them or to permit  any other person to make use of one
of them in any place or at any time  without the consent of their owner."""
    assert read(lines(text), font="Courier").text == " ".join(text.split())


def test_table_is_read_by_rows(read):
    rows = [("Item", "Price"), ("Steel bolts of any length", "4.00"), ("Nuts", "2.50")]
    items = [(72 + 250 * j, 120 + 14 * i, row[j]) for i, row in enumerate(rows) for j in (0, 1)]
    assert paragraphs(read(items)) == ["\t".join(row) for row in rows]


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_rotated_pages(read, turns, rotate):
    assert read(TWO_COLUMNS, turns=turns, rotate=rotate).text == TWO_COLUMNS_TEXT


def test_footnote_and_watermark_do_not_interrupt_a_sentence(read):
    def watermark(canvas):
        canvas.saveState()
        canvas.rotate(45)
        canvas.drawString(400, 100, "DRAFT COPY")
        canvas.restoreState()

    first = [watermark, *lines(OPENING, y=650), (72, 700, "1 See the schedule.", 7)]
    document = read(first, [watermark, *lines(CLOSING)])
    assert paragraphs(document) == ["1 See the schedule.", CLAUSE]


def test_text_outside_the_crop_box_is_left_out(read):
    assert (
        read(lines("Shown.") + lines("Cut off.", y=700), crop=(0, 400, 600, 800)).text == "Shown."
    )


def test_scanned_pages_are_listed_and_blank_pages_are_not(read):
    stamped = [SCAN, (72, 30, "Case 1:20-cv-01234 Document 1 Filed 01/02/20"), (300, 770, "5")]
    with_text_layer = [SCAN, *lines(f"{OPENING}\n{CLOSING}")]
    document = read(lines(BODIES[0]), [SCAN], [], [LOGO], stamped, with_text_layer)
    (warning,) = document.warnings
    assert "pages 2, 5 " in warning
    assert "hier_select[ocr]" in warning
    assert document.page_of(document.text.index("Neither")) == 6


@pytest.mark.parametrize("stamp", [[], [(300, 400, "RECEIVED")]])
def test_scan_is_refused(read, stamp):
    with pytest.raises(InputError, match=r"a\.pdf.*scan.*Tesseract"):
        read([SCAN, *stamp], [])


def test_locked_blank_and_damaged_files_are_refused(read, tmp_path):
    with pytest.raises(InputError, match=r"a\.pdf.*password"):
        read(lines(CLOSING), encrypt="secret")
    PdfWriter().write(tmp_path / "no_pages.pdf")
    with pytest.raises(InputError, match="damaged"):
        read_document(tmp_path / "no_pages.pdf")
    with pytest.raises(InputError, match="has no text"):
        read([], [])


def test_page_limit(read, monkeypatch):
    monkeypatch.setattr("hier_select.data.files.pdf.characters.MAX_PAGES", 2)
    with pytest.raises(InputError, match="limit of 2 pages"):
        read([], [], [])


def test_threads_get_the_same_text(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", TWO_COLUMNS)
    with ThreadPoolExecutor(4) as pool:
        assert {d.text for d in pool.map(read_document, [path] * 40)} == {TWO_COLUMNS_TEXT}
