"""The review page for document files."""

import pytest

import hier_select
from benchmarks.page import MadeUpModel

from ..files.pdfs import SCAN, lines, write_pdf
from .browser import browser, review, texts_of  # noqa: F401  (They are fixtures.)

pytestmark = pytest.mark.slow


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


def test_values_have_their_quotes_and_pages_and_can_be_corrected(review, tmp_path):  # noqa: F811
    rows = [{"text": f"We sat. Order C-{n} ships.", "Order": f"C-{n}"} for n in range(6)]
    fields = {"Order": {"type": "pattern", "pattern": r"C-\d+"}}
    hier_select.train(
        {"data": {"fields": fields}, "training": {"output_dir": tmp_path / "m"}}, rows
    )
    write_pdf(tmp_path / "a.pdf", lines("We sat."), lines("Order C-77 ships."))
    page = review(hier_select.predict(tmp_path / "m", [tmp_path / "a.pdf"]))
    card = page.tab.get_by_role("group", name="Order")
    assert texts_of(card.locator("b, mark, .pages")) == ["C-77", "C-77", "p. 2"]
    card.get_by_role("button", name="None").click()
    assert [(line["label"], line["Order"]) for line in page.download()] == [(None, [])]


def test_a_projects_model_is_named_and_its_warning_is_given_once(review):  # noqa: F811
    model, warning = MadeUpModel(["neg", "pos"]), "Its scores are not calibrated."
    model.config.name_or_path = "deal/models/1"
    warnings = [warning, f"{warning} This text is odd."]
    page = review(
        [model.record(n, ["So."], [[0, 1]], warning=own) for n, own in enumerate(warnings)], model
    )
    assert page.tab.title() == "Review of deal, model 1"
    assert texts_of(page.tab.locator("header .notice, .note")) == [warning, "This text is odd."]
