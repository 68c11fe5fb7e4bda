"""The review page's search, its table, and its list of one label's sentences."""

import numpy as np
import pytest

from benchmarks.page import MadeUpModel, made_up_contracts, made_up_reviews

from .browser import browser, review, texts_of  # noqa: F401  (fixtures)
from .searches import SEARCHES, TEXTS

pytestmark = pytest.mark.slow

# Each test names the fixture `review` again.
# ruff: noqa: F811

TWO = MadeUpModel(["neg", "pos"])
CLAUSES = MadeUpModel(["Audit", "Term"], task="multi_label", per_label=True)
CONTRACTS = [
    CLAUSES.record("both", ["We may audit.", "It ends."], [[6, 0], [2, 1]]),
    CLAUSES.record("audit", ["Books are open.", "It may lapse."], [[1, -4], [0, -2]]),
    CLAUSES.record("neither", ["Hello."], [[-3, -3]]),
]


def test_search_finds_whole_words_however_they_were_typed(review):
    page = review([TWO.record(n, [text], [[0, 1]]) for n, text in enumerate(TEXTS)], TWO)
    for words, marks in SEARCHES.items():
        page.control("Search").fill(words)
        assert page.ids() == list(map(str, marks)), words
        # A match is in several parts if only some of its words are bold.
        assert "".join(page.tab.locator("article mark").all_text_contents()) == "".join(
            marks.values()
        )


def test_a_long_document_counts_its_matches_and_steps_through_them(review):
    sentences = [f"Clause {n} {'indemnifies' if n % 10 == 5 else 'says'} it." for n in range(320)]
    page = review([TWO.record("a", sentences, np.zeros((320, 2)))], TWO)
    page.tab.keyboard.press("/")
    page.tab.keyboard.type("indemnifies")
    found = page.card("a").locator(".matches")
    for name, place in (("Next match", 2), ("Previous match", 1), ("Previous match", 32)):
        page.button(name).click()
        assert f"{place} of 32 sentences" in found.inner_text()
        assert texts_of(found.locator("p")) == [sentences[10 * place - 5]]


def test_the_confidence_of_a_named_label_is_its_own(review):
    page = review(CONTRACTS, CLAUSES)
    page.choose("Predicted label", "Audit")
    page.control("Highest confidence").fill("70")
    assert page.ids() == ["audit"]  # "both" is as unsure, but of Term.


def test_a_shortcut_keeps_the_search_and_back_keeps_the_place(review):
    page = review(made_up_reviews(70))
    page.tab.keyboard.press("Tab")
    for _ in range(4):  # The layouts come first.
        page.tab.keyboard.press("Tab")
    assert page.focused() == "Search"
    page.button("Show more (20 left)").click()
    page.ids()
    page.card(60).evaluate("card => card.scrollIntoView()")
    offset = page.tab.evaluate("scrollY")
    page.control("Search").fill("a0n")
    page.button("Least sure").click()
    assert page.control("Search").input_value() == "a0n"
    for _ in range(2):
        page.tab.go_back()
    page.tab.wait_for_function("offset => scrollY === offset", arg=offset)
    assert len(page.ids()) == 70


def test_the_marks_of_a_map_do_not_overlap(review):
    page = review(made_up_contracts(1))
    boxes = [mark.bounding_box() for mark in page.tab.locator(".track button").all()]
    edges = sorted((box["x"], box["x"] + box["width"]) for box in boxes)
    assert len(edges) > 10
    assert (np.diff(np.ravel(edges)) > -0.1).all()


def test_a_cell_of_the_table_opens_its_evidence_and_takes_an_answer(review):
    page = review(CONTRACTS, CLAUSES)
    page.button("Table").click()
    assert [line[1:] for line in page.table("Answers by document")] == [
        ["✓ 98%", "✓ 62%"],
        ["✓ 62%", "5%"],
        ["5%", "5%"],
    ]
    page.button("audit, Term: no, the model's answer").click()
    opened = page.tab.get_by_role("dialog")
    assert texts_of(opened.locator(".sentence p")) == ["It may lapse."]
    opened.get_by_role("button", name="Yes").click()
    page.tab.keyboard.press("Escape")
    assert page.focused() == "audit, Term: yes, your answer"
    assert page.download()[0]["label"] == ["Audit", "Term"]


def test_questions_are_the_tables_columns(review):
    records = [
        TWO.record(f"{name}{n}", [f"Contract {name}."], [[0, vote]], query=query)
        for name in "ab"
        for n, (query, vote) in enumerate([("May we audit?", 1), ("Does it end?", -2)])
    ]
    page = review(records, TWO, "#layout=table")
    assert texts_of(page.tab.locator("#table thead th"))[1:] == ["May we audit?", "Does it end?"]
    assert page.table("Answers by document") == [
        [f"{name}0 Contract {name}.", "pos 73%", "neg 88%"] for name in "ab"
    ]


def test_one_labels_sentences_are_listed_alone(review):
    page = review(CONTRACTS, CLAUSES)
    page.button("One label").click()
    page.choose("Label", "Term")
    assert page.ids() == ["both", "audit", "neither"]  # Those that lack it follow.
    assert texts_of(page.card("audit").locator(".sentence p")) == ["It may lapse."]
