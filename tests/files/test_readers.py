"""HTML, mail and plain text, and what all readers share."""

import pickle
import struct
import subprocess
import sys
from base64 import b64encode
from email.message import EmailMessage

import pytest

from hier_select import InputError
from hier_select.data.files import FileText, has_reader, read_document


@pytest.fixture
def read(tmp_path):
    def document(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(tmp_path / name, **options)

    return document


def test_suffixes_in_any_letter_case(read):
    assert [has_reader(name) for name in ("a.PDF", "a.doc", "pdf")] == [True, False, False]
    assert read("A.TXT", "Hello.") == FileText("Hello.")


def test_document_pages_and_pickling():
    document = FileText("one two", (0, 4, 4, 7), ("A warning.",))
    assert [document.page_of(offset) for offset in (0, 3, 4, 6)] == [1, 1, 3, 3]
    assert FileText("one").page_of(0) is None
    assert pickle.loads(pickle.dumps(document)) == document


def test_libraries_are_imported_on_first_use():
    code = "import sys, hier_select.data.files\n"
    code += "print(*{'pypdfium2', 'lxml', 'w3lib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"", "empty"),
        ("a.txt", b" \n", "no text"),
        ("a.html", b"<script>run()</script>", "no text"),
        ("a.rtf", b"{}", r"unknown.*\.docx"),
        ("a.pdf", b"%PDF-1.4 cut", "damaged"),
        ("a.docx", b"PK\3\4 cut", "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0....", "password"),
        ("a.html", b"\x89PNG\r\n\x1a\n\0\0", "damaged"),
        ("a.html", b"<div>" * 2000, "limit of 1,000 nested"),
        ("a.eml", b"No headers here", "damaged"),
        ("a.eml", b"Content-Type: text/plain; charset=nope\n\nHi", "nope"),
        ("a.eml", b"Subject: x\nContent-Type: application/pkcs7-mime\n\nAAAA", "locked"),
        ("a.eml", b"Subject: " + b"a " * 50_000 + b"\n\nHi", "limit of .* in one header"),
        ("a.msg", b"Not a compound file", "not an Outlook mail"),
        ("a.msg", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(2000), "damaged"),
        ("a.txt", b"caf\xe9", "not utf-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusal_names_the_file_and_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(name, content)


def test_missing_file_folder_and_size_limits(read, tmp_path):
    with pytest.raises(InputError, match=r"gone\.pdf was not found"):
        read_document(tmp_path / "gone.pdf")
    with pytest.raises(InputError, match="not a regular file"):
        read_document(tmp_path)
    with (tmp_path / "large.pdf").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match="limit of 100,000,000 bytes"):
        read_document(tmp_path / "large.pdf")
    with pytest.raises(InputError, match="limit of 5,000,000 characters"):
        read("a.txt", "x" * 5_000_001)


def test_plain_text_is_unchanged(read):
    assert read("a.md", "\ufeff# One\r\n\r\nTwo ").text == "# One\r\n\r\nTwo "
    assert read("a.txt", b"caf\xe9", encoding="cp1252").text == "café"


def test_html_keeps_only_content(read):
    html = """<title>Terms</title><style>p {}</style><script>let a = "<p>x</p>"</script>
    <nav>Home</nav><div role="navigation">Up</div><p hidden>Hidden</p>
    <ul class="main-menu"><li><a href="a">About</a><li><a href="b">Shop</a></ul>
    <div class="has-sidebar"><h1>Terms</h1><p>You may <b>can</b>cel
      at <a href="c">any</a> time &amp; <a href="d">place</a>.<!-- no --><br>Write to us.
    <ul><li>One<li>Two</ul><table><tr><td>Fee <td> 4</table></div>"""
    expected = "Terms\n\nYou may cancel at any time & place.\nWrite to us.\n\nOne\n\nTwo\n\nFee\t4"
    assert read("a.html", html) == FileText(expected)


@pytest.mark.parametrize(
    ("declared", "codec", "text"),
    [
        ("windows-1251", "cp1251", "Договор"),
        ("shift_jis", "cp932", "契約①"),
        ("iso-8859-1", "cp1252", "“café”"),
        ("utf-16", "utf-16", "café"),
        ("", "utf-8", "café"),
    ],
)
def test_html_charset(read, declared, codec, text):
    assert read("a.htm", f'<meta charset="{declared}"><p>{text}'.encode(codec)) == FileText(text)


def test_html_with_wrong_charset_gets_a_warning(read):
    (warning,) = read("a.html", b'<meta charset="utf-8">caf\xe9').warnings
    assert "charset" in warning


def test_mail_gives_subject_and_one_body_and_names_attachments(read):
    mail = EmailMessage()
    mail["Subject"] = "Kündigung"
    mail.set_content("Wir kündigen.", charset="latin-1", cte="quoted-printable")
    mail.add_alternative("<p>Wir <b>kündigen</b>.</p>", subtype="html")
    mail.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="Brief.pdf")
    mail.add_attachment("Not the body.", filename="notes.txt")
    warning = "These attachments were not read: Brief.pdf, notes.txt."
    assert read("a.eml", bytes(mail)) == FileText("Kündigung\n\nWir kündigen.", (), (warning,))


def test_mail_with_only_html_or_no_declared_charset(read):
    html = "Subject: Hi\nContent-Type: text/html\n\n<style>p {}</style><p>One<p>Two"
    assert read("a.eml", html).text == "Hi\n\nOne\n\nTwo"
    assert read("a.eml", "From: a@example.org\r\n\r\nCafé\r\nopen").text == "Café\nopen"


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_byte_order_mark_decides(read, codec, encoding):
    assert read("a.txt", "\ufeffSchön.".encode(codec), encoding=encoding).text == "Schön."


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Pay in <del>14</del><ins>28</ins> days.", "Pay in 28 days."),
        ("You <s>must <b>not</b></s> may go <strike>now</strike>.", "You may go."),
        ('Now <i style="text-decoration: underline line-through">$9</i> $7', "Now $7"),
        ('<style>p{} .c1,.c2{text-decoration:line-through}</style>A<i class="x c2">b</i>', "A"),
        ("It is $75<sup>3</sup> a day.<sup><a>4</a>,5</sup> Pay.", "It is $75 a day. Pay."),
        ("20 m<sup>2</sup>, 10<sup>-6</sup>, 1<sup>st</sup>", "20 m², 10⁻⁶, 1st"),
        ("25<sup>1</sup>/<sub>2</sub> at $19<sup>99</sup>", "25 1/2 at $19⁹⁹"),
        ("<p>Text.<p><sup>1</sup>A note.", "Text.\n\n1 A note."),
        ("<input type=checkbox>Yes<input type=checkbox checked>No", "☐ Yes ☒ No"),
        ("<button aria-controls=a>Why?</button><p>So:<p id=a hidden>Thus.", "Why?|So:|Thus."),
        ('<button class=accordion>Why?</button><div style="display:none">Thus.', "Why?|Thus."),
        ("<h3><button>Why?</button></h3><p hidden=until-found>Thus.", "Why?|Thus."),
        ("<details><summary>Why?</summary>Thus.</details>", "Why?|Thus."),
        ("<button aria-haspopup=true aria-controls=a>Go</button><p id=a hidden>Up<p>Hi", "Hi"),
    ],
)
def test_html_gives_what_a_person_reads(read, html, text):
    assert read("a.html", html).text == text.replace("|", "\n\n")


def test_mail_is_read_from_its_last_alternative(read):
    mail = EmailMessage()
    mail.set_content("View this in a browser.")
    mail.add_alternative("<p>Your order is late.</p>", subtype="html")
    assert read("a.eml", bytes(mail)).text == "Your order is late."


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-8-I", "iso8859-8", "שלום"),
        ("iso-8859-1", "cp1252", "It’s €5"),
        ("gb2312", "gbk", "朱镕基"),
        ("windows-874", "cp874", "สวัสดี"),
        ("iso-2022-kr", "iso2022_kr", "안녕"),
        ("utf-7", "utf-7", "Grüße"),
    ],
)
def test_mail_charset_labels(read, label, codec, text):
    data = b64encode(text.encode(codec)).decode()
    headers = f"Subject: =?{label}?B?{data}?=\nContent-Type: text/plain; charset={label}"
    mail = f"{headers}\nContent-Transfer-Encoding: base64\n\n{data}"
    assert read("a.eml", mail) == FileText(f"{text}\n\n{text}")


def test_flowed_mail_is_joined(read):
    header = "Content-Type: text/plain; format=flowed"
    body = "> Is it \r\n> late? \r\nIt is \r\nlate.\r\n From me\r\n-- \r\nAl"
    text = "> Is it late? \nIt is late.\nFrom me\n-- \nAl"
    assert read("a.eml", f"{header}\n\n{body}").text == text
    assert read("a.eml", f"{header}; DelSp=Yes\n\nRe \nfund  \nme").text == "Refund me"


def outlook_mail(subject, body):
    """A compound file: a table of sectors, a directory, and three streams of eight sectors."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    texts = {0x0037: subject, 0x1000: body}
    streams = {f"__substg1.0_{key:04X}001F": t.encode("utf-16-le") for key, t in texts.items()}
    tags = b"".join(struct.pack("<HH12x", 0x1F, key) for key in texts)
    streams["__properties_version1.0"] = bytes(32) + tags

    def entry(name, kind, right, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        fields = name, len(name), kind, 1, free, right, child, start, size
        return struct.pack("<64sHBBIII36xIQ", *fields)

    directory, table = entry("Root Entry", 5, free, 1, end, 0), [0xFFFFFFFD, end]
    for number, name in enumerate(streams, 1):
        directory += entry(name, 2, number + 1 if number < 3 else free, free, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), end]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16)
    header += struct.pack("<5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0)
    sectors = [header.ljust(512, b"\xff"), struct.pack("<26I", *table).ljust(512, b"\xff")]
    return b"".join([*sectors, directory, *(s.ljust(4096, b"\0") for s in streams.values())])


def test_outlook_mail(read):
    mail = outlook_mail("Rückgabe", "It is broken.\r\nRefund it.")
    assert read("a.msg", mail) == FileText("Rückgabe\n\nIt is broken.\nRefund it.")
