"""Scanned pages and picture files, which Tesseract reads."""

import stat
import subprocess
import threading

import pypdf
import pypdfium2
import pytest
from PIL import Image

from benchmarks.document_files import pairs_in_order
from hier_select import InputError
from hier_select.data.files import read_document
from hier_select.data.files.highlight import highlight_pdf
from hier_select.data.source import Source

from .pdfs import LEFT, lines, write_pdf

TEXT = LEFT.replace("\n", " ")


@pytest.fixture
def picture(tmp_path):
    """The text at 200 dpi, on a page of 300 by 200 points."""
    path = write_pdf(tmp_path / "source.pdf", lines(LEFT, x=40, y=60), crop=(0, 600, 300, 800))
    with pypdfium2.PdfDocument(path) as pdf:
        found = pdf[0].render(200 / 72).to_pil().convert("L")
    path.unlink()
    return found


@pytest.fixture
def pages_read(ocr, monkeypatch, tmp_path):
    """Replaces recognition, for tests of what surrounds it. It lists each page's language."""
    languages = []

    def recognise(pixels, scale, language):
        languages.append(language)
        return ocr.Recognised([[(f"Width{pixels.shape[1] // 100}", 0, 40, 0, 10)]])

    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(ocr, "_recognise", recognise)
    return languages


def save_blank(path, hundreds=3):
    Image.new("L", (100 * hundreds + 50, 300), 255).save(path, dpi=(300, 300))
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("name", "angle"), [("a.png", 0), ("a.jpg", 96), ("a.pdf", 176)])
def test_turned_and_skewed_scans_are_read_and_highlighted(ocr, picture, tmp_path, name, angle):
    turned = picture.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    turned.save(path := tmp_path / name, dpi=(200, 200), quality=90)
    original, document = path.read_bytes(), read_document(path)
    assert (document.text, document.ocr_pages, document.warnings) == (TEXT, (1,), ())
    highlight_pdf(path, tmp_path / "copy.pdf", [(0, 3, "First")])
    (mark,) = pypdf.PdfReader(tmp_path / "copy.pdf").pages[0].annotations
    left, bottom, right, top = mark.get_object()["/Rect"]
    word = Image.new("L", picture.size)
    word.paste(255, [round(points * 200 / 72) for points in (40, 51, 57, 62)])  # "The"
    expected = word.rotate(angle, expand=True).getbbox()
    height = turned.height * 72 / 200
    found = [left, height - top, right, height - bottom]
    assert found == pytest.approx([pixels * 72 / 200 for pixels in expected], abs=3)
    assert path.read_bytes() == original


@pytest.mark.slow
def test_scan_among_text_pages_and_frames_of_a_tiff(ocr, picture, tmp_path):
    picture.save(tmp_path / "scan.pdf", dpi=(200, 200), quality=90)
    writer = pypdf.PdfWriter(
        clone_from=write_pdf(tmp_path / "a.pdf", lines("Cover."), lines("End."))
    )
    writer.merge(1, tmp_path / "scan.pdf")
    writer.write(tmp_path / "mixed.pdf")
    document = read_document(tmp_path / "mixed.pdf")
    assert document.text.split() == ["Cover.", *TEXT.split(), "End."]
    assert (document.ocr_pages, document.scanned_pages) == ((2,), ())
    assert document.page_of(document.text.index("buyer")) == 2

    fax = picture.point(lambda grey: 255 * (grey > 160)).convert("1")
    blank = Image.new("1", fax.size, 1)
    blank.save(tmp_path / "a.tif", save_all=True, append_images=[fax], dpi=(200, 200))
    document = read_document(tmp_path / "a.tif")
    assert (document.text, document.page_of(0), document.warnings) == (TEXT, 2, ())


def test_a_page_is_read_once_for_each_language(ocr, pages_read, tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "_installed_languages", lambda: ["eng", "deu", "chi_tra"])
    path = save_blank(tmp_path / "a.png")
    for language in ("en", "de-AT", "en", "de", "zh"):
        assert read_document(path, language=language).text == "Width3"
    assert pages_read == ["eng", "deu", "chi_tra"]
    cache = tmp_path / "cache/ocr"
    assert {stat.S_IMODE(p.stat().st_mode) for p in [cache, *cache.iterdir()]} == {0o700, 0o600}
    assert read_document(save_blank(path, 4)).text == "Width4"
    with pytest.raises(InputError, match="apt install tesseract-ocr-fra"):
        read_document(path, language="fr")
    monkeypatch.setenv("HIER_SELECT_CACHE", str(path / "not a folder"))
    assert read_document(path).text == "Width4"


def test_files_are_read_together_in_order_past_bad_ones(ocr, pages_read, tmp_path, monkeypatch):
    recognise, together = ocr._recognise, threading.Barrier(2, timeout=10)

    def slow(pixels, scale, language):
        if pixels.shape[1] // 100 in (4, 5):
            together.wait()
        elif pixels.shape[1] // 100 == 6:
            raise subprocess.TimeoutExpired("tesseract", 1)
        return recognise(pixels, scale, language)

    monkeypatch.setattr(ocr, "_recognise", slow)
    monkeypatch.setattr(ocr, "_free_cores", lambda: threading.Semaphore(2))
    (tmp_path / "data").mkdir()
    for number in (3, 4, 5, 6, 8):
        save_blank(tmp_path / f"data/{number}.png", number)
    (tmp_path / "data/7.png").write_bytes(b"\x89PNG\r\n\x1a\n cut")
    rows = list(Source(tmp_path / "data").examples("all"))
    assert [row.document.text for row in rows] == ["Width3", "Width4", "Width5", "", "", "Width8"]
    assert [row.file.ocr_pages for row in rows] == [(1,), (1,), (1,), (), (), (1,)]
    assert "over its limit of 180 seconds" in rows[3].error
    assert "damaged" in rows[4].error


def test_without_ocr_the_message_says_what_to_install(tmp_path):
    with pytest.raises(InputError, match=r"hier_select\[ocr\].*tesseract-ocr"):
        read_document(save_blank(tmp_path / "a.png"))


@pytest.mark.slow
def test_magazine_page_is_read_in_order(ocr, real_data):
    truth = (real_data / "scans/8071_093.txt").read_text("utf-8")
    assert pairs_in_order(read_document(real_data / "scans/8071_093.pdf").text, truth) > 0.96
