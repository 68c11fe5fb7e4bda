"""PDFs whose content stream differs from what their pages show."""

import pytest
from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    BooleanObject,
    DictionaryObject,
    FloatObject,
    NameObject,
    TextStringObject,
)
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfbase.ttfonts import TTFont, pdfmetrics

from hier_select import InputError
from hier_select.data.files import read_document
from hier_select.data.files.highlight import highlight_pdf

from .pdfs import HEIGHT, LEFT, lines, write_pdf

Y = HEIGHT - 120


@pytest.fixture
def read(tmp_path):
    return lambda *pages, **options: read_document(write_pdf(tmp_path / "a.pdf", *pages, **options))


def width(text, size=10):
    return stringWidth(text, "Helvetica", size)


def styled(text, y=Y):
    """Draws a line in parts between bars. A part is raised after ^, struck after ~, and so on."""

    def draw(canvas):
        x = 72
        for part in text.split("|"):
            style, shown = part[0], part.lstrip("^~=_")
            size, rise = (6.5, 3.5) if style == "^" else (10, 0)
            canvas.setFont("Helvetica", size)
            canvas.drawString(x, y + rise, shown)
            end = x + width(shown, size)
            if style == "=":
                canvas.rect(x, y + 2.5, end - x, 0.6, stroke=0, fill=1)
            elif style in "~_":
                canvas.line(
                    x, y + (3 if style == "~" else -1), end, y + (3 if style == "~" else -1)
                )
            x = end

    return draw


def pdf_object(**entries):
    def convert(value):
        if isinstance(value, list):
            return ArrayObject(map(convert, value))
        if isinstance(value, str):
            return NameObject(value) if value[0] == "/" else TextStringObject(value)
        return FloatObject(value) if isinstance(value, int | float) else value

    return DictionaryObject({NameObject(f"/{key}"): convert(v) for key, v in entries.items()})


@pytest.mark.parametrize(
    ("drawn", "text"),
    [
        ("Pay in |~14|_28| days.", "Pay in 28 days."),
        ("You |=must not, under any of these conditions, |may go.", "You may go."),
        ("It is $75|^3| a day.|^4, 5| Pay|^12|, then go.", "It is $75 a day. Pay, then go."),
        ("It has 20 m|^2| and 10|^-6| g on the 1|^st|.", "It has 20 m² and 10⁻⁶ g on the 1st."),
        ("Pay $|^500| in |^30| days.", "Pay $500 in 30 days."),
        ("At 25|^1|/2 per cent.", "At 25 1/2 per cent."),
        ("^7|See the schedule.", "7 See the schedule."),
    ],
)
@pytest.mark.parametrize("turns", [0, 1])
def test_struck_and_raised_text(read, drawn, text, turns):
    assert read([styled(drawn)], turns=turns).text == text


def test_a_rule_strikes_from_a_form_but_not_as_a_border(read):
    def in_form(canvas):
        canvas.beginForm("clause")
        styled("It is |~not |due.")(canvas)
        canvas.endForm()
        canvas.translate(20, 30)
        canvas.doForm("clause")

    assert read([in_form]).text == "It is due."
    bordered = read([styled("Total"), lambda canvas: canvas.line(20, Y + 3, 580, Y + 3)])
    assert bordered.text == "Total"
    assert "line runs through text on page 1" in bordered.warnings[0]


def test_strike_out_and_typed_note_annotations(tmp_path):
    writer = PdfWriter(clone_from=write_pdf(tmp_path / "a.pdf", lines("Pay in 14")))
    box = [72 + width("Pay in "), Y - 2, 72 + width("Pay in 14"), Y + 9]
    writer.add_annotation(0, pdf_object(Subtype="/StrikeOut", Rect=box))
    note = pdf_object(Subtype="/FreeText", Rect=[118, Y - 3, 160, Y + 10], Contents="28 days.")
    writer.add_annotation(0, note)
    writer.write(tmp_path / "b.pdf")
    assert read_document(tmp_path / "b.pdf").text == "Pay in 28 days."


def test_highlight_follows_the_corrected_text(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [styled("A|^1| fee|^2| of |~14 |28 is due.")])
    start = read_document(path).text.index("28")
    highlight_pdf(path, tmp_path / "b.pdf", [(start, start + 2, "Fee")])
    (mark,) = PdfWriter(clone_from=tmp_path / "b.pdf").pages[0].annotations
    left = 72 + width("A fee of 14 ") + width("12", 6.5)
    assert mark.get_object()["/Rect"][::2] == pytest.approx([left, left + width("28")], abs=0.5)


def test_accents_ligature_spaces_and_repeated_blocks(read):
    def accents(canvas):
        text = canvas.beginText(72, Y)
        text.setFont("Helvetica", 10)
        for part, step in [
            ("M", "M"),
            ("¨", ""),
            ("uller gar", "uller gar"),
            ("c", ""),
            ("¸", "c"),
        ]:
            text.textOut(part)
            text.moveCursor(width(step), 0)
        text.textOut("on, it´s ^ here")
        canvas.drawText(text)

    assert read([accents]).text == "Müller garçon, it´s ^ here"
    tight = [(72, 120, "The offi "), (72 + width("The offi"), 120, "ce staff left.")]
    assert read(tight).text == "The office staff left."
    block = lines(f"{LEFT}\n{LEFT.upper()}")
    assert read(block + block).text == read(block).text


def test_form_values_are_read_in_their_lines(read):
    def fields(canvas):
        form = canvas.acroForm
        form.textfield(name="a", value="Acme Ltd", x=105, y=Y - 4, width=60, height=14)
        form.checkbox(name="b", checked=False, x=72, y=Y - 42, size=10)
        form.checkbox(name="c", checked=True, x=108, y=Y - 42, size=10)
        options = [("By rail", "1"), ("By road", "2")]
        form.choice(name="d", value="2", options=options, x=72, y=Y - 90, width=60, height=14)

    text = [(72, 120, "Buyer:"), (86, 160, "Yes"), (122, 160, "No")]
    document = read([*text, fields])
    assert document.text.split("\n\n") == ["Buyer: Acme Ltd", "☐ Yes ☒ No", "By road"]
    assert document.warnings == ()


def test_value_on_a_parent_field_and_xfa(tmp_path):
    writer = PdfWriter(clone_from=write_pdf(tmp_path / "a.pdf", lines("Buyer:")))
    parent = writer._add_object(pdf_object(FT="/Tx", T="buyer", V="Acme"))
    widget = pdf_object(Subtype="/Widget", Rect=[105, Y - 4, 160, Y + 10], Parent=parent)
    kid = writer.add_annotation(0, widget).indirect_reference
    parent.get_object().update(pdf_object(Kids=[kid]))
    writer.root_object.update(pdf_object(AcroForm=pdf_object(Fields=[parent])))
    writer.write(tmp_path / "b.pdf")
    assert read_document(tmp_path / "b.pdf").text == "Buyer: Acme"
    form = pdf_object(Fields=[], XFA=["template", "none"])
    writer.root_object.update(pdf_object(AcroForm=form, NeedsRendering=BooleanObject(True)))
    writer.write(tmp_path / "b.pdf")
    with pytest.raises(InputError, match="XFA form, and page 1 is only a placeholder"):
        read_document(tmp_path / "b.pdf")


@pytest.mark.parametrize("tick", ["lines", "letter", "dot", "none"])
def test_drawn_ticks(read, tick):
    def boxes(canvas):
        for x in (72, 108):
            canvas.circle(x + 5, Y + 4, 5) if tick == "dot" else canvas.rect(x, Y - 1, 10, 10)
        if tick == "lines":
            canvas.lines([(110, Y + 4, 112, Y + 1), (112, Y + 1, 117, Y + 8)])
        elif tick == "dot":
            canvas.circle(113, Y + 4, 1.5, fill=1)

    letter = [(110, 119, "X", 8)] * (tick == "letter")
    document = read(lines("Page one."), [boxes, (86, 120, "Yes"), *letter, (122, 120, "No")])
    assert document.text.endswith("Yes No" if tick == "none" else "☐ Yes ☒ No")
    assert [("ticks on page 2 " in w) for w in document.warnings] == [True] * (tick != "none")


def test_font_without_a_unicode_map_is_named(tmp_path):
    pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf", asciiReadable=False))

    def unmapped(canvas):
        canvas.setFont("Vera", 10)
        canvas.drawString(72, Y, "THE QUICK BROWN FOX jumps over the lazy dog, 1234567890 TIMES.")

    writer = PdfWriter(clone_from=write_pdf(tmp_path / "a.pdf", lines("Page one."), [unmapped]))
    for font in writer.pages[1]["/Resources"]["/Font"].values():
        font.get_object().pop("/ToUnicode", None)
    writer.write(tmp_path / "b.pdf")
    document = read_document(tmp_path / "b.pdf")
    assert (document.text, document.scanned_pages) == ("Page one.", (2,))
    assert "font on page 2 has no Unicode map" in document.warnings[0]
