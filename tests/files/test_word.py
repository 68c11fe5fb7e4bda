"""Word files, written as XML so that each test shows the markup that it covers."""

from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from hier_select import InputError
from hier_select.data.files import read_document

TRANSITIONAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
STRICT = "http://purl.oclc.org/ooxml/wordprocessingml/main"


def relationships(**targets):
    links = "".join(
        f'<Relationship Id="{kind}" Type="x/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="urn:relationships">{links}</Relationships>'


@pytest.fixture
def read(tmp_path):
    def paragraphs(body, namespace=TRANSITIONAL, prolog="", **parts):
        with ZipFile(tmp_path / "a.docx", "w", ZIP_DEFLATED) as file:
            file.writestr("_rels/.rels", relationships(officeDocument="/word/document.xml"))
            links = relationships(**{name: f"{name}.xml" for name in parts})
            file.writestr("word/_rels/document.xml.rels", links)
            for name, xml in {"document": f"<body>{body}</body>", **parts}.items():
                root = f'<{name} xmlns="{namespace}" xmlns:w="{namespace}">{xml}</{name}>'
                file.writestr(f"word/{name}.xml", prolog + root)
        return read_document(tmp_path / "a.docx").text.split("\n\n")

    return paragraphs


def run(text):
    return f"<r><t>{text}</t></r>"


def paragraph(text, properties=""):
    return f"<p><pPr>{properties}</pPr>{run(text)}</p>"


def in_list(key, depth=0):
    return f'<numPr><ilvl w:val="{depth}"/><numId w:val="{key}"/></numPr>'


def level(depth, style, pattern, extra=""):
    return (
        f'<lvl w:ilvl="{depth}"><start w:val="1"/><numFmt w:val="{style}"/>{extra}'
        f'<lvlText w:val="{pattern}"/></lvl>'
    )


NUMBERING = f"""
<abstractNum w:abstractNumId="0">
  {level(0, "upperRoman", "Article %1")}
  {level(1, "decimal", "%1.%2", '<isLgl/><pStyle w:val="Clause"/>')}
  {level(2, "lowerLetter", "(%3)")}{level(3, "bullet", "o")}
</abstractNum>
<num w:numId="1"><abstractNumId w:val="0"/></num>
<num w:numId="2"><abstractNumId w:val="0"/>
  <lvlOverride w:ilvl="0"><startOverride w:val="9"/></lvlOverride></num>"""


@pytest.mark.parametrize("namespace", [TRANSITIONAL, STRICT])
def test_automatic_numbers(read, namespace):
    items = [(1, 0), (1, 1), (1, 2), (1, 2), (1, 3), (1, 1), (1, 2), (0, 0), (1, 0), (2, 0), (2, 1)]
    body = "".join(paragraph("x", in_list(*item)) for item in items)
    labels = ["Article I", "1.1", "(a)", "(b)", "•", "1.2", "(a)", "", "Article II", "Article IX"]
    expected = [f"{label} x".strip() for label in [*labels, "9.1"]]
    assert read(body, namespace, numbering=NUMBERING) == expected


def test_numbers_from_styles(read):
    styles = f"""
    <style w:type="paragraph" w:default="1" w:styleId="Normal"><pPr>{in_list(1)}</pPr></style>
    <style w:styleId="Clause"><pPr><numPr><numId w:val="1"/></numPr></pPr></style>
    <style w:styleId="Child"><basedOn w:val="Clause"/></style>
    <style w:styleId="Loop"><basedOn w:val="Loop"/></style>"""
    body = paragraph("x") + "".join(
        paragraph("x", f'<pStyle w:val="{name}"/>') for name in ("Clause", "Child", "Loop")
    )
    assert read(body, numbering=NUMBERING, styles=styles) == ["Article I x", "1.1 x", "1.2 x", "x"]


def test_tracked_changes_are_accepted(read):
    body = f"""
    <p>{run("Pay in ")}<del><r><delText>60</delText><tab/></r></del><ins>{run("30")}</ins>
      <moveFrom>{run(" at once")}</moveFrom><pPr><rPr><del/></rPr></pPr></p>
    <p>{run(" days.")}</p>
    <p><pPr>{in_list(1)}<rPr><del/></rPr></pPr><del><r><delText>Gone</delText></r></del></p>
    <p><pPr>{in_list(1)}</pPr><moveTo>{run("Moved")}</moveTo></p>
    <tbl><tr><trPr><del/></trPr><tc>{paragraph("Old row")}</tc></tr></tbl>"""
    assert read(body, numbering=NUMBERING) == ["Pay in 30 days.", "Article I Moved"]


def test_merged_and_nested_cells_are_read_once(read):
    def cell(content, properties=""):
        return f"<tc><tcPr>{properties}</tcPr>{content}</tc>"

    inner = f"<tbl><tr>{cell(paragraph('d'))}{cell(paragraph('e'))}</tr></tbl>"
    rows = [
        cell(paragraph("a"), '<vMerge w:val="restart"/>') + cell(paragraph("b")),
        cell(paragraph("a"), "<vMerge/>") + cell(paragraph("c") + inner),
        cell(paragraph("f"), '<gridSpan w:val="2"/>'),
    ]
    body = "<tbl>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</tbl>"
    assert read(body) == ["a\tb", "c", "d\te", "f"]


def test_text_boxes_and_notes_are_read_once_outside_the_sentence(read):
    box = f"<txbxContent>{paragraph('Box.')}</txbxContent>"
    note = '<r><footnoteReference w:id="2"/></r>'
    body = f"""<p>{run("The Act(")}{note}{run(") is")}
      <r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></r>
      {run(" law.")}{note}<r><endnoteReference w:id="2"/></r>
      <del><r><footnoteReference w:id="3"/></r></del></p>"""
    footnotes = "".join(
        f'<footnote w:id="{n}">{paragraph(f"Foot {n}.")}</footnote>' for n in (2, 3)
    )
    endnotes = f'<endnote w:id="2">{paragraph("End.")}</endnote>'
    found = read(body, footnotes=footnotes, endnotes=endnotes)
    assert found == ["The Act is law.", "Box.", "Foot 2.", "End."]


def test_links_and_fields_give_their_shown_text(read):
    body = f"""<sdt><sdtContent><p><hyperlink>{run("See")}</hyperlink><r><tab/></r>
      <r><instrText>REF clause</instrText></r>{run("4")}<r><noBreakHyphen/></r>{run("A")}
      <r><rPr><vanish/></rPr><t>hidden</t></r></p></sdtContent></sdt>"""
    assert read(body) == ["See 4-A"]


def test_entities_are_not_expanded(read, tmp_path):
    (tmp_path / "other.txt").write_text("outside")
    prolog = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
    assert read(paragraph("Inside&e;"), prolog=prolog) == ["Inside"]


def test_unpacked_size_limit(read, monkeypatch):
    monkeypatch.setattr("hier_select.data.files.word.package.MAX_UNPACKED_BYTES", 5000)
    with pytest.raises(InputError, match=r"a\.docx.*limit of 5,000 unpacked bytes"):
        read(paragraph("x" * 5000))


def test_broken_xml_and_pictures_without_text(read):
    with pytest.raises(InputError, match="damaged"):
        read("<p>")
    with pytest.raises(InputError, match=r"no text.*OCR"):
        read("<p><r><drawing/></r></p>")


def styled(text, properties):
    return f"<r><rPr>{properties}</rPr><t>{text}</t></r>"


def field(data):
    return f"<r><fldChar><ffData>{data}</ffData></fldChar></r>"


RAISED = '<vertAlign w:val="superscript"/>'
ENTRIES = '<listEntry w:val="Rail"/><listEntry w:val="Road"/>'
HALF = f"<f><fPr/><num>{run(1)}</num><den>{run(2)}</den></f>"
SQUARE = f"<sSup><e>{run('a+b')}</e><sup>{run(2)}</sup></sSup>"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (run("In ") + styled(14, "<strike/>") + run("28 days"), "In 28 days"),
        (run("It ") + styled("must", "<dstrike/>") + run(" may"), "It may"),
        (styled("Kept", '<strike w:val="0"/>'), "Kept"),
        (run("$75") + styled(3, RAISED) + run(", 4 m") + styled(2, RAISED), "$75, 4 m²"),
        ('<r><sym w:font="Symbol" w:char="F0A3"/><t>5</t></r>', "≤5"),
        ('<r><rPr><rFonts w:ascii="Symbol"/></rPr><sym w:font="Symbol" w:char="F06D"/></r>', "µ"),
        (run("5 ") + styled("m\uf057", '<rFonts w:ascii="Symbol"/>'), "5 µΩ"),
        ('<r><sym w:font="Wingdings" w:char="F0FE"/><t> Yes</t></r>', "☑ Yes"),
        (f"{run('Add 3')}<oMath>{HALF}</oMath>{run(' cups')}", "Add 3 1/2 cups"),
        (f"<oMath><rad><deg/><e>{SQUARE}</e></rad></oMath>", "√((a+b)^2)"),
        (
            "<r><AlternateContent><Choice><new/></Choice><Fallback><t>😀</t></Fallback>"
            "</AlternateContent></r>",
            "😀",
        ),
        (field('<checkBox><default w:val="1"/></checkBox>'), "☒"),
        (field('<checkBox><default w:val="1"/><checked w:val="0"/></checkBox>'), "☐"),
        (field(f"<ddList>{ENTRIES}</ddList>"), "Rail"),
        (field(f'<ddList><result w:val="1"/>{ENTRIES}</ddList>'), "Road"),
    ],
)
def test_formatting_that_changes_the_meaning(read, content, text):
    assert read(f"<p>{content}</p>") == [text]


def test_styles_hide_and_strike_text(read):
    styles = """<style w:styleId="Base"><rPr><vanish/></rPr></style>
      <style w:styleId="Hint"><basedOn w:val="Base"/></style>
      <style w:styleId="Old"><rPr><strike/></rPr></style>"""
    hint, old = '<pStyle w:val="Hint"/>', '<rStyle w:val="Old"/>'
    shown = styled("Shown.", '<vanish w:val="0"/>')
    body = f"{paragraph('Fill in.', hint)}<p><pPr>{hint}</pPr>{shown}</p>"
    body += f"<p>{styled('No', old)}{run('Yes')}</p>"
    assert read(body, styles=styles) == ["Shown.", "Yes"]


def test_embedded_page_is_read_in_its_place(read):
    body = f'{paragraph("Before.")}<altChunk w:id="page"/>{paragraph("After.")}'
    assert read(body, page="<p>One.</p><p>Two.</p>") == ["Before.", "One.", "Two.", "After."]
