"""`hier-select review` as a real process: its guards, and its page in a browser."""

import json
import shutil
import signal

import pytest
from playwright.sync_api import expect

from examples.generate_reviews import reviews

from ..review.browser import Review, browser, texts_of  # noqa: F401  (a fixture)
from .projects import call, server, sheets, write_table
from .test_values import notes

pytestmark = pytest.mark.slow

# Each test names the fixture `browser` again.
# ruff: noqa: F811

ROWS = reviews(40, seed=0)
ROWS[0]["text"] += " <img src=x onerror=alert(1)>"
WORDS_ONLY = ("--model.sentence_embeddings", "none")
SELECT_SECOND_WORD = "p => getSelection().setBaseAndExtent(p.firstChild, 2, p.firstChild, 8)"


@pytest.fixture
def data(tmp_path):
    table = [{"id": number, "text": row["text"]} for number, row in enumerate(ROWS)]
    return write_table(tmp_path / "data.csv", table)


@pytest.fixture
def open_tab(browser):
    """The test fails if a script does, or if the page asks anything of another server."""
    context = browser.new_context(viewport={"width": 1300, "height": 900})
    context.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)
    problems, addresses = [], []
    context.on("weberror", lambda failure: problems.append(failure.error.stack))
    context.on("dialog", lambda dialog: problems.append(dialog.message))
    context.on("request", lambda request: addresses.append(request.url))

    def opened(process, view=""):
        tab = context.new_page()
        tab.goto(process.address + view)
        return Review(tab, None)

    yield opened
    context.close()
    assert problems == []
    assert [own for own in addresses if not own.startswith("http://127.0.0.1:")] == []


def label_by_key(page):
    """Gives the focused card its true label, and returns its id."""
    card = page.tab.locator("#cards article:focus:not(.corrected)")
    name = card.locator(".id bdi").inner_text()
    page.tab.keyboard.press("1" if ROWS[int(name)]["label"] == "neg" else "2")
    return name


def test_the_server_refuses_strangers_and_serves_no_file(tmp_path, data):
    with server(tmp_path / "p", data, "--labels", "neg, pos", *WORDS_ONLY) as process:
        status, state = call(process, "/api/state", {})
        assert [label["name"] for label in json.loads(state)["labels"]] == ["neg", "pos"]
        assert [
            status,
            call(process, f"/?token={process.token}")[0],
            call(process, "/?token=wr%C3%B6ng")[0],
            call(process, "/api/state", {}, Authorization="")[0],
            call(process, "/api/state", {}, Origin="http://example.com")[0],
            call(process, "/api/state", {}, Host="example.com")[0],
            call(process, "/project.sqlite")[0],
            call(process, "/../data.csv")[0],
            call(process, "/api/rows", {"view": {"sort": "upwards"}})[0],
            call(process, "/api/model", {})[0],
        ] == [200, 200, 401, 401, 403, 400, 404, 404, 400, 400]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def test_from_an_empty_project_to_the_workbook_with_a_kill_between(tmp_path, data, open_tab):
    with server(tmp_path / "p", data, *WORDS_ONLY) as first:
        page = open_tab(first)
        for number, name in enumerate(["neg", "good"], 1):
            page.tab.get_by_label("New label").fill(name)
            page.tab.keyboard.press("Enter")
            expect(page.tab.get_by_label(f"Name of label {number}")).to_have_value(name)
        page.tab.get_by_label("Name of label 2").fill("pos")
        page.tab.get_by_label("Name of label 2").blur()
        expect(page.button("pos").first).to_be_visible()
        page.tab.keyboard.press("j")
        labelled = [label_by_key(page) for _ in range(9)]
        expect(page.card(labelled[-1]).locator(".saved")).to_have_text("Saved")
        waiting = page.tab.locator("#cards article:focus")
        before = waiting.inner_text()
        expect(page.tab.locator("#model-status")).to_contain_text("learnt from 9 answers")
        assert waiting.inner_text() == before
        first.kill()
        first.wait()
    labelled.append(label_by_key(page))
    expect(page.tab.locator("#unsaved")).to_contain_text("Not saved yet: 1 decision")
    expect(page.card(labelled[-1]).locator(".saved")).to_have_text("Saving…")
    page.button("Table").click()

    with server(tmp_path / "p", port=first.port):
        expect(page.tab.locator("#table tbody tr")).to_have_count(40)
        expect(page.tab.locator("#table .yours.has")).to_have_count(10)
        expect(page.tab.get_by_role("alert").filter(visible=True)).to_have_count(0)
        expect(page.tab.locator("#model-status")).to_contain_text("learnt from 10 answers")
        page.button("Cards").click()
        page.button("Table").click()
        page.tab.locator("#table .model.has").first.click()
        expect(page.tab.get_by_role("dialog").locator(".sentence.selected").first).to_be_visible()
        page.tab.keyboard.press("Escape")
        with page.tab.expect_download() as started:
            page.button("Download workbook").click()
        answers = sheets(started.value.path().read_bytes())["Answers"]
    reviewed = {row["id"]: row["label"] for row in answers if row["answered by"] == "reviewer"}
    assert reviewed == {name: ROWS[int(name)]["label"] for name in labelled}
    assert {row["answered by"] for row in answers} == {"reviewer", "model"}


def test_two_tabs_see_each_others_decisions_and_evidence(tmp_path, data, open_tab):
    flags = ("--labels", "neg", "pos", "--data.task", "multi_label", *WORDS_ONLY)
    with server(tmp_path / "p", data, *flags) as process:
        one, two = (open_tab(process, "#search=onerror") for _ in range(2))
        expect(one.card(0)).to_contain_text("<img src=x onerror=alert(1)>")
        one.card(0).get_by_label("Evidence for", exact=True).select_option("pos")
        tick = "Sentence 1 is evidence for pos"
        one.card(0).get_by_role("checkbox", name=tick).check()
        expect(two.card(0).locator(".status")).to_have_text(
            "✎ pos (1 label not answered), with 1 sentence"
        )
        (line,) = one.download()
        assert (line["label"], line["rationales"][0]["label"]) == (["pos"], "pos")
        one.button("Undo").click()
        expect(two.card(0).locator(".status")).to_have_text("")


def add_label(page, name):
    count = page.tab.locator("#labels > div").count()
    page.tab.get_by_label("New label").fill(name)
    page.tab.keyboard.press("Enter")
    expect(page.tab.get_by_label(f"Name of label {count + 1}")).to_have_value(name)


def until_fitted(page, text):
    expect(page.tab.locator("#model-status")).to_contain_text(text, timeout=120_000)
    expect(page.tab.locator("#model-status")).not_to_contain_text("Fitting", timeout=120_000)


def test_several_labels_on_real_pdfs_from_an_empty_project_to_the_workbook(
    tmp_path, real_data, open_tab
):
    (tmp_path / "pdfs").mkdir()
    names = {
        "leju": "Leju*Agreement2",
        "netzee": "NETZEE*",
        "her": "HerImports*",
        "bell": "Bell*t2",
    }
    for name, pattern in names.items():
        (source,) = (real_data / "cuad_pdf/test").glob(f"{pattern}.pdf")
        shutil.copy(source, tmp_path / f"pdfs/{name}.pdf")
    with server(tmp_path / "p", tmp_path / "pdfs") as process:
        page = open_tab(process)
        with page.tab.expect_navigation():
            page.tab.get_by_label("Task").select_option("multi_label")
        for name in ("Governing Law", "Insurance", "Choice of law"):
            add_label(page, name)
        until_fitted(page, "learnt from the labels' names")

        # One label is answered in two contracts, once under each of its two names.
        page.button("One label").click()
        her, leju = page.card("her.pdf"), page.card("leju.pdf")
        her.get_by_role("button", name="Yes").click()
        expect(her.locator(".saved")).to_have_text("Saved")
        shown = texts_of(her.locator(".sentence:has(:checked) p"))
        (page_number,) = {
            int(own.split()[-1]) for own in texts_of(her.locator(".sentence:has(:checked) .pages"))
        }
        page.choose("Label", "Choice of law")
        expect(her.locator(".answer")).to_have_text("Choice of law")
        expect(her.locator(".saved")).to_have_text("")
        leju.get_by_role("button", name="Yes").click()
        page.tab.get_by_label("Merge or delete label 3").click()
        page.tab.get_by_label("Merge into").press_sequentially("law\n")
        expect(page.tab.locator("#removed")).to_contain_text("is merged into “Governing Law”")
        expect(leju.locator(".status")).to_contain_text("✎ Governing Law")
        page.button("Undo").click()
        expect(page.tab.get_by_label("Name of label 3")).to_have_value("Choice of law")
        expect(leju.locator(".answer")).to_have_text("Governing Law")
        expect(leju.locator(".status")).to_have_text("")
        page.button("Redo").click()
        expect(leju.locator(".status")).to_contain_text("✎ Governing Law")
        until_fitted(page, "learnt from 2 answers")

        page.button("Cards").click()
        page.card("bell.pdf").get_by_role("button", name="Confirm these labels").click()
        page.tab.get_by_label("Name of label 1").fill("Law")
        page.tab.get_by_label("Name of label 1").blur()
        expect(her.locator("summary bdi").first).to_have_text("Law")
        expect(her.locator("header")).not_to_contain_text("Governing")
        expect(page.tab.locator("#audit-status")).to_contain_text("Review them all")
        with page.tab.expect_download(timeout=120_000) as started:
            page.button("Download workbook").click()
        table = {row["id"]: row for row in sheets(started.value.path().read_bytes())["Table"]}
    assert {name: row["answered by"] for name, row in table.items()} == {
        "bell.pdf": "reviewer",
        "her.pdf": "reviewer: Law; model: the rest",
        "leju.pdf": "reviewer: Law; model: the rest",
        "netzee.pdf": "model",
    }
    her = table["her.pdf"]
    assert (her["Law"], her["Law: page"]) == ("yes", page_number)
    assert her["Law: quote"] in shown
    assert "laws of" in her["Law: quote"]


def test_a_field_is_added_in_the_page_and_its_cells_are_chosen(tmp_path, open_tab):
    data = write_table(tmp_path / "d.csv", notes(3))
    with server(tmp_path / "p", data, *WORDS_ONLY) as process:
        page = open_tab(process, "#layout=table")
        page.tab.get_by_label("New field").fill("Order")
        page.tab.get_by_label("Its type").select_option("pattern")
        page.tab.get_by_label("Its pattern").fill(r"C-\d+")
        page.button("Add field").click()
        until_fitted(page, "the fields' names")
        opened = page.tab.get_by_role("dialog")
        page.tab.get_by_role("button", name="0, Order:").click()
        opened.get_by_role("button", name="C-900", exact=True).click()
        expect(opened.locator(".chosen mark")).to_have_text("C-900")
        page.tab.keyboard.press("Escape")
        page.tab.get_by_role("button", name="1, Order:").click()
        opened.locator(".candidates p", has_text="We ship").evaluate(SELECT_SECOND_WORD)
        opened.get_by_role("button", name="Use the selection").click()
        expect(opened.locator(".saved")).to_have_text("Saved")
        page.tab.keyboard.press("Escape")
        until_fitted(page, "learnt from 2 cells")
        assert [line["Order"] for line in page.download()] == [["C-900"], ["ship"]]
