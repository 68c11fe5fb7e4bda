"""Reading the review page, in a real browser. test_page_corrections.py has the changing of it."""

import re
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import hier_select
from benchmarks.page import MadeUpModel, made_up_contracts, made_up_reviews
from hier_select.output.evidence import evidence_by_label
from hier_select.output.records import Records

from ..models import rows_for
from .browser import browser, review, texts_of  # noqa: F401  (fixtures)

pytestmark = pytest.mark.slow

# Each test names the fixture `review` again.
# ruff: noqa: F811

TWO = MadeUpModel(["neg", "pos"])
REVIEWS = made_up_reviews(120)


def leaning(*amounts):
    """Votes of two classes. A positive amount is for "pos"."""
    return np.outer(amounts, [-1, 1])


def ids_of(records):
    return [str(record["id"]) for record in records]


def is_wrong(record):
    return record["label"] != record.example.label


def test_the_summary_counts_what_the_records_hold(review):
    page, wrong = review(REVIEWS), sum(map(is_wrong, REVIEWS))
    assert page.figures() == {
        "accuracy": f"{1 - wrong / 120:.1%}",
        "wrong": str(wrong),
        "labelled": "120",
    }
    pairs = Counter((record.example.label, record["label"]) for record in REVIEWS)
    assert page.table("Confusion table") == [
        [true, str(pairs[true, "neg"]), str(pairs[true, "pos"])] for true in ("neg", "pos")
    ]
    page.button(f"True neg, predicted pos: {pairs['neg', 'pos']}").click()
    assert page.ids() == ids_of(r for r in REVIEWS if is_wrong(r) and r["label"] == "pos")
    assert page.focused() == f"{pairs['neg', 'pos']} of 120 documents"

    bands = page.table("Accuracy against confidence")
    assert sum(int(line[1]) for line in bands) == 120
    for name, *cells in bands:
        low, high = (int(edge) / 100 for edge in re.findall(r"\d+", name))
        mistakes = [is_wrong(record) for record in REVIEWS if low <= record["score"] < high]
        assert cells == [str(len(mistakes)), str(sum(mistakes)), f"{1 - np.mean(mistakes):.1%}"]
    page.button(f"Confidence {bands[0][0]}: {bands[0][1]}").click()
    assert page.count() == int(bands[0][1])


def test_the_counts_of_several_labels(review):
    records = made_up_contracts(6)
    page = review(records)
    true, given = [r.example.label for r in records], [r["label"] for r in records]
    marks = MultiLabelBinarizer().fit(true + given).transform
    assert page.figures()["F1"] == f"{f1_score(marks(true), marks(given), average='micro'):.1%}"
    lines = page.table("By label")
    assert {line[0] for line in lines} == set().union(*true, *given)
    for name, *cells, _ in lines:
        outcomes = Counter((name in a, name in b) for a, b in zip(true, given, strict=True))
        expected = [outcomes[True, True], outcomes[True, False], outcomes[False, True]]
        assert list(map(int, cells)) == expected
    name, _, _, extra, _ = next(line for line in lines if line[3] != "0")
    page.button(f"{name}, extra: {extra}").click()
    assert page.ids() == ids_of(
        r for r in records if name in r["label"] and name not in r.example.label
    )
    assert texts_of(page.tab.locator(".group[open] > summary bdi")) == [name] * int(extra)


def test_searching_sorting_and_the_address(review):
    page = review(REVIEWS)
    assert page.ids() == ids_of(REVIEWS[:50])
    page.button("Show more (70 left)").click()
    assert (page.ids(), page.focused()) == (ids_of(REVIEWS[:100]), "Document 50")
    by_score = sorted(REVIEWS, key=lambda record: record["score"])
    page.button("Least sure").click()
    assert page.ids() == ids_of(by_score[:50])
    page.button("Confident mistakes").click()
    mistakes = [record for record in reversed(by_score) if is_wrong(record)]
    assert page.ids() == ids_of(mistakes)

    words = " ".join(mistakes[0]["unselected"][0]["text"].split()[:3])
    page.control("Search").fill(words.upper())
    found = ids_of(record for record in mistakes if words in record.text)
    assert page.ids() == found
    page.tab.reload()
    assert (page.ids(), page.control("Search").input_value()) == (found, words.upper())
    assert texts_of(page.card(found[0]).locator("mark")) == [words]


def test_back_restores_the_controls_and_the_list_together(review):
    page = review(REVIEWS)
    page.choose("Predicted label", "pos")
    page.control("Search").press_sequentially("zzz")
    assert page.count() == 0
    positive = sum(record["label"] == "pos" for record in REVIEWS)
    for answer, count in (("1", positive), ("", 120)):
        page.tab.go_back()
        page.tab.get_by_text(f"{count} of 120 documents").wait_for()
        assert page.control("Search").input_value() == ""
        assert page.control("Predicted label").input_value() == answer
    page.tab.go_forward()
    page.tab.goto("about:blank")
    page.tab.go_back()
    assert (page.count(), page.control("Predicted label").input_value()) == (positive, "1")


def test_an_address_that_makes_no_sense_lists_everything(review):
    nonsense = "#show=constructor&truth=7&answer=x&phrase=9.9&band=-1&low=x&sort=error&toString=1"
    assert review(REVIEWS, address=nonsense).count() == 120


def test_confidence_is_compared_before_it_is_rounded(review):
    scores = np.array([0.896, 0.904, 0.9899, 0.9904, 0.99999])
    votes = np.log(scores / (1 - scores)) / 2
    page = review([TWO.record(n, ["Fine."], leaning(vote)) for n, vote in enumerate(votes)], TWO)
    assert ">99.9% confident" in page.card(4).inner_text()
    page.control("Highest confidence").fill("99")
    page.control("Lowest confidence").fill("90")
    assert page.ids() == ["1", "2"]


def test_a_sentence_that_favours_another_rating_says_so(review):
    model = MadeUpModel([1, 2, 3, 4, 5], task="rating")
    votes = [[-2, -2, 0, 1, 3], [-2, -2, 0, 2.5, 1.5], [-2, -2, 0, 1, 3], [1, 0, 0, 0, -1]]
    votes += [[0, 0.5, 0, 0, -0.5]]
    sentences = ["Superb.", "Good.", "Perfect.", "Rude staff.", "Slow."]
    page = review([model.record("a", sentences, votes, "4")], model)
    assert texts_of(page.card("a").locator(".sentence")) == [
        "Superb.▲ for “5” +2.0",
        "Good.▼ favours “4” −1.0",
        "Perfect.▲ for “5” +2.0",
        "Rude staff.▼ favours “1” −2.0",
    ]
    assert "✗ Wrong: labelled 4" in page.card("a").inner_text()


def test_the_vote_beside_a_label_is_that_labels_and_heeds_its_threshold(review):
    model = MadeUpModel(
        ["Audit", "Term", "Fees"], task="multi_label", per_label=True, thresholds=[0.3, 0.5, 0.5]
    )
    votes = [[-0.5, 6, -3], [2, -1, -2]]
    page = review([model.record("a", ["One.", "Two."], votes, ["Audit", "Fees"])], model)
    groups = page.card("a").locator(".group").all()
    assert [texts_of(group.locator(".vote")) for group in groups] == [
        ["▲ for “Audit” +0.3", "▲ for “Audit” +2.8"],
        ["▲ for “Term” +6.0", "▼ against “Term” −1.0"],
        ["▼ against “Fees” −2.0"],
    ]
    assert "✗ Wrong: missed Fees; extra Term" in page.card("a").inner_text()


def test_several_labels_that_share_their_evidence_in_data_with_no_labels(review):
    model = MadeUpModel(["oil", "ship"], task="multi_label", thresholds=[0.5, 0.5])
    records = [
        model.record("both", ["Crude rose.", "Tankers left."], [[3, -1], [-1, 2]]),
        model.record("neither", ["Rain fell."], [[-3, -1]]),
    ]
    page = review(records, model)
    assert texts_of(page.card("both").locator(".vote")) == ["▲ for “oil” +3.0", "▲ for “ship” +2.0"]
    assert page.table("Answers") == [["oil", "1", "50.0%"], ["ship", "1", "50.0%"]]
    assert not page.control("True label").is_visible()
    page.choose("Predicted label", "No label")
    assert page.ids() == ["neither"]
    assert texts_of(page.card("neither").locator(".vote")) == ["▼ against “ship” −1.0"]


def test_a_long_document_leads_with_its_evidence_and_has_a_map(review):
    sentences = [f"Clause {n} says one two three four five six seven." for n in range(2000)]
    votes = np.zeros(2000)
    votes[[700, 1500, 1999, 40]] = [3, 3, 3, -1]
    page = review([TWO.record("a", sentences, leaning(*votes))], TWO)
    card = page.card("a")
    assert texts_of(card.locator(".sentence p")) == [sentences[n] for n in (700, 1500, 1999, 40)]
    assert card.bounding_box()["height"] < 400
    page.button("Evidence: sentence 1501, 75% of the way in").click()
    assert page.focused() == "Sentence 1501 is evidence for pos"
    assert {sentences[1498], sentences[1502]} < set(texts_of(card.locator(".sentence p")))
    page.button("Show 38 hidden sentences").click()
    assert texts_of(card.locator(".sentence p"))[:43] == sentences[:43]
    page.tab.keyboard.press("Escape")
    assert page.focused() == "Show context"


def test_labels_that_the_model_does_not_know_are_not_called_wrong(review):
    labels = ["positive", "negative", "pos"]
    page = review([TWO.record(n, ["Fine."], leaning(1), x) for n, x in enumerate(labels)], TWO)
    warning = "2 rows have labels that the model does not know: “positive”, “negative”."
    assert warning in page.tab.get_by_role("banner").inner_text()
    assert page.figures() == {"accuracy": "100.0%", "wrong": "0", "labelled": "1"}
    page.choose("Show", "Unknown labels")
    assert page.ids() == ["0", "1"]


def test_filtering_and_tabbing_while_scrolled(review):
    page = review(REVIEWS)
    page.ids()
    page.card(30).evaluate("card => card.scrollIntoView()")
    offset = page.tab.evaluate("scrollY")
    page.control("Highest confidence").focus()
    for _ in range(2):  # to Sort, and then out of the filters
        page.tab.keyboard.press("Tab")
    assert (page.focused(), page.tab.evaluate("scrollY")) == ("Document 30", offset)
    page.choose("Predicted label", "pos")
    top = page.card(page.ids()[0]).bounding_box()["y"]
    assert page.tab.get_by_role("search").bounding_box()["height"] < top < 300


def test_regression_has_errors_and_no_confidence(review):
    model = MadeUpModel(["value"], task="regression")
    pairs = [(1.5, 2), (4, 1), (3, 4), (2, "many")]
    page = review([model.record(n, ["So."], [a], b) for n, (a, b) in enumerate(pairs)], model)
    assert page.figures() == {"mean error": "1.5", "root mean square": "1.848", "labelled": "3"}
    assert "confiden" not in page.tab.locator("body").inner_text().lower()
    page.button("Largest errors").click()
    assert page.ids() == ["1", "2", "0", "3"]
    assert "Labelled 1, off by 3" in page.card(1).inner_text()


def test_an_empty_text_a_warning_and_an_abstention_have_notes(review):
    records = [
        TWO.record("empty", [], []),
        TWO.record("odd", ["Zut."], leaning(0.1), abstained=True, warning="Mostly unknown."),
    ]
    page = review(records, TWO)
    assert "This text is empty" in page.card("empty").inner_text()
    assert re.search("Abstained.*Mostly unknown", page.card("odd").inner_text(), re.S)
    page.choose("Show", "Abstained")
    assert page.ids() == ["odd"]
    assert review([], TWO).tab.get_by_text("There were no rows").is_visible()


def test_questions_share_their_text(review):
    records = [
        TWO.record(f"{name}{n}", [f"This is contract {name}."], leaning(1), label, query=query)
        for name in "ab"
        for n, (query, label) in enumerate([("May we audit?", "pos"), ("Does it end?", "neg")])
    ]
    page = review(records, TWO)
    assert page.path.read_text("utf-8").count("This is contract a.") == 1
    assert page.table("By question") == [
        ["May we audit?", "2", "0", "100.0%"],
        ["Does it end?", "2", "2", "0.0%"],
    ]
    page.choose("Question", "Does it end?")
    assert page.ids() == ["a1", "b1"]
    page.card("b1").get_by_role("button", name="All 2 questions on this text").click()
    assert page.ids() == ["b0", "b1"]


def test_only_a_runner_up_speaks_against_the_answer_to_a_question(review):
    sentences = [f"Clause {letter}." for letter in "abcdefg"]
    record = TWO.record("a", sentences, leaning(9, 8, 7, 1, -2, 1, -6), query="May we audit?")
    record["unselected"][-1]["score"] = 0  # It is beside the question.
    card = review([record], TWO).card("a").inner_text()
    assert re.search("Strongest against.*Clause e", card, re.S)
    assert "Clause g" not in card


def test_a_byline_stands_out_among_the_phrases(review):
    records = [TWO.record(n, [f"word{n} it"], leaning(1)) for n in range(30)]
    for n in range(30, 34):
        record = TWO.record(n, ["By Jane Doe"], leaning(1))
        record["rationale"][0]["words"] = [
            {"start": 3, "end": 7, "weight": 0.5, "vote": 0.5},
            {"start": 8, "end": 11, "weight": 0.5, "vote": 0.5},
        ]
        records.append(record)
    page = review(records, TWO)
    assert texts_of(page.tab.locator(".phrases button"))[:2] == ["jane doe ×4", "word0 ×1"]
    page.button("“jane doe” for pos: 4 rows").click()
    assert page.ids() == ["30", "31", "32", "33"]


def test_users_text_stays_text(review):
    markup = "</template></script><img src=x onerror=console.log(1)>&amp;{{7*7}}(.*"
    model = MadeUpModel([markup, "\u202epos"])
    sentences = ["😀😀 " + markup, "a \u202eb 😀 longest"]
    records = [
        model.record(markup, sentences, leaning(-2, -1), markup + "?", query=markup),
        model.record("\x1b", ["كان الحساء رائعا."], leaning(1)),
    ]
    page = review(records, model)
    assert page.ids() == [markup, "\\x1b"]
    lines = page.card(markup).locator(".sentence p")
    assert texts_of(lines) == [sentences[0], "a \\u202eb 😀 longest"]
    assert texts_of(lines.last.locator("strong")) == ["longest"]
    arabic = page.card("\\x1b").locator(".sentence p")
    assert arabic.evaluate("line => getComputedStyle(line).direction") == "rtl"
    page.control("Search").fill(markup)
    page.tab.reload()
    assert page.ids() == [markup]
    assert page.tab.locator("img").count() == 0
    assert "\u202e" not in page.tab.locator("body").inner_text()


def test_nothing_is_wider_than_a_phone(review):
    page = review(made_up_contracts(2))
    page.tab.set_viewport_size({"width": 340, "height": 700})
    page.button("Filters").click()
    page.card("contract-0").get_by_role("button", name="All labels").click()
    page.card("contract-0").get_by_role("button", name="Show context").click()
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.parametrize("kind", ["gru", "per_label", "regression", "cascade"])
def test_a_notebook_shows_the_pages_cards_without_scripts(review, trained, tmp_path, kind):
    records = hier_select.predict(trained(kind), rows_for(kind, 4, 1), unselected=True)
    inline = records._repr_html_()
    assert "<script" not in inline
    (tmp_path / "inline.html").write_text(f"<meta charset=utf-8>{inline}", "utf-8")
    page, notebook = review(records), review(tmp_path / "inline.html")
    assert page.ids() == ids_of(records)
    shown = ":is(header > *, .caption, .aside-heading, .sentence p, .sentence strong, .vote)"
    shown += ":not(.group:not([open]) *)"  # The page also folds in the labels that are not given.
    on_page, in_notebook = (texts_of(x.tab.locator(f"article {shown}")) for x in (page, notebook))
    assert on_page == in_notebook
    quoted = [own for record in records for own in evidence_by_label(record).values()]
    assert {entry["text"] for own in quoted for entry in own} < set(on_page)
    assert records[0]._repr_html_().count("<article") == 1


def test_a_page_that_leaves_documents_out_says_so(review, monkeypatch):
    monkeypatch.setattr("hier_select.output.page.page.MAX_DOCUMENTS", 5)
    page = review(REVIEWS)
    assert "first 5 of 120" in page.tab.get_by_role("banner").inner_text()
    assert (page.count(), page.tab.locator("article").count()) == (5, 5)


def test_a_long_text_fills_the_page_once_however_many_questions_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr("hier_select.output.page.page.MAX_CHARACTERS", 1500)
    texts = ["a" * 1000] * 3 + ["b" * 1000] * 2
    records = [TWO.record(n, [text], leaning(1), query=f"{n}?") for n, text in enumerate(texts)]
    Records(records, TWO).save(tmp_path / "a.html")
    assert "first 4 of 5" in (tmp_path / "a.html").read_text("utf-8")
