"""Opens review pages in Chromium, and reads them as a person would: by text and by name."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.page import chromium
from hier_select.output.records import Records


class Review:
    """One page in one tab."""

    def __init__(self, tab, path):
        self.tab, self.path = tab, path

    def button(self, name):
        return self.tab.get_by_role("button", name=name, exact=True)

    def control(self, name):
        return self.tab.get_by_role("search").get_by_label(name, exact=True)

    def choose(self, name, option):
        self.control(name).select_option(label=option)

    def card(self, name):
        return self.tab.get_by_role("article", name=f"Document {name}", exact=True)

    def count(self):
        """How many rows the page says that it lists."""
        return int(self.tab.get_by_role("status").inner_text().split()[0].replace(",", ""))

    def ids(self):
        """Of the cards that are drawn, in order."""
        self.tab.wait_for_selector("#cards[aria-busy=false]", state="attached")
        return self.tab.locator("article:not([hidden]) .id bdi").all_text_contents()

    def table(self, name):
        """Its body's cells."""
        lines = self.tab.get_by_role("table", name=name).locator("tbody tr").all_inner_texts()
        return [[cell.strip() for cell in line.split("\t")] for line in lines]

    def figures(self):
        parts = (text.split("\n") for text in self.tab.locator(".figures div").all_inner_texts())
        return {name.strip(): value for value, name in parts}

    def focused(self):
        return self.tab.evaluate(
            "document.activeElement.ariaLabel ?? document.activeElement.innerText"
        )

    def download(self, path=None):
        with self.tab.expect_download() as started:
            self.tab.get_by_role("button", name="Download corrections").click()
        if path:
            started.value.save_as(path)
        lines = Path(started.value.path()).read_text("utf-8").splitlines()
        return [json.loads(line) for line in lines]


def texts_of(locator):
    return [" ".join(text.split()) for text in locator.all_text_contents()]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with chromium() as opened:
        yield opened


@pytest.fixture
def review(browser, tmp_path):
    """Opens records, or a saved page. Pages of one test share the browser's storage.

    The test fails if a script does, or if a page asks for anything but itself.
    """
    context = browser.new_context(viewport={"width": 1300, "height": 800}, offline=True)
    context.set_default_timeout(10_000)
    problems, addresses = [], []
    context.on("weberror", lambda failure: problems.append(failure.error.stack))
    context.on("console", lambda message: problems.append(message.text))
    context.on("request", lambda request: addresses.append(request.url))

    def open_page(records, model=None, address=""):
        path = records
        if not isinstance(records, Path):
            path = tmp_path / f"page-{len(context.pages)}.html"
            (Records(records, model) if model else records).save(path)
        tab = context.new_page()
        tab.goto(path.as_uri() + address)
        return Review(tab, path)

    open_page.context = context
    yield open_page
    context.close()
    assert problems == []
    assert [address for address in addresses if not address.startswith(tmp_path.as_uri())] == []
