"""The review page for document files."""

import hier_select

from ..files.pdfs import SCAN, lines, write_pdf
from .browser import browser, review, texts_of  # noqa: F401  (They are fixtures.)


def test_names_pages_fragments_and_unreadable_files(review, tmp_path):  # noqa: F811
    rows = [{"text": f"The soup was {word}.", "label": word} for word in ("good", "bad")] * 6
    hier_select.train({"training": {"output_dir": str(tmp_path / "model")}}, rows)
    write_pdf(tmp_path / "menu.pdf", lines("We sat."), lines("We say: (a) the soup was good."))
    write_pdf(tmp_path / "<b>.pdf", [SCAN])
    (tmp_path / "list.csv").write_text("id,file\nfirst,menu.pdf\nsecond,<b>.pdf\n")
    records = hier_select.predict(
        tmp_path / "model", tmp_path / "list.csv", file_column="file", top_k="all"
    )
    page = review(records)
    assert page.ids() == ["first"]
    card = page.card("first")
    assert texts_of(card.locator(".file")) == ["file menu.pdf"]
    assert texts_of(card.locator(".pages")) == ["p. 1", "p. 2", "p. 2"]
    sentences = ["We sat.", "We say: …", "… (a) the soup was good."]
    assert texts_of(card.locator(".sentence p")) == sentences
    (unreadable,) = texts_of(page.tab.locator("#unreadable li"))
    assert unreadable.startswith("second: <b>.pdf cannot be read. It is a scan")
    page.control("Search").fill("menu.pdf")
    assert page.count() == 1
