"""HTML, mail and plain text, and what all readers share."""

import pickle
import subprocess
import sys
from email.message import EmailMessage

import pytest

from hier_select import InputError
from hier_select.data.files import READERS, Document, has_reader, read_document


@pytest.fixture
def read(tmp_path):
    def document(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(tmp_path / name, **options)

    return document


def test_suffixes_in_any_letter_case(read):
    assert sorted(READERS) == [".docx", ".eml", ".htm", ".html", ".md", ".pdf", ".txt"]
    assert [has_reader(name) for name in ("a.PDF", "a.doc", "pdf")] == [True, False, False]
    assert read("A.TXT", "Hello.") == Document("Hello.")


def test_document_pages_and_pickling():
    document = Document("one two", (0, 4, 4, 7), ("A warning.",))
    assert [document.page_of(offset) for offset in (0, 3, 4, 6)] == [1, 1, 3, 3]
    assert Document("one").page_of(0) is None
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
    assert read("a.html", html) == Document(expected)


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
    assert read("a.htm", f'<meta charset="{declared}"><p>{text}'.encode(codec)) == Document(text)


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
    assert read("a.eml", bytes(mail)) == Document("Kündigung\n\nWir kündigen.", (), (warning,))


def test_mail_with_only_html_or_no_declared_charset(read):
    html = "Subject: Hi\nContent-Type: text/html\n\n<style>p {}</style><p>One<p>Two"
    assert read("a.eml", html).text == "Hi\n\nOne\n\nTwo"
    assert read("a.eml", "From: a@example.org\r\n\r\nCafé\r\nopen").text == "Café\nopen"
