"""Corrections made on the review page, in a real browser, and the file that they download as."""

from pathlib import Path

import numpy as np
import pytest

import hier_select
from benchmarks.page import MadeUpModel

from ..models import dataset_for, recipe_for
from .browser import browser, review, texts_of  # noqa: F401  (fixtures)

pytestmark = pytest.mark.slow

# Each test names the fixture `review` again.
# ruff: noqa: F811

TWO = MadeUpModel(["neg", "pos"])
SENTENCES = ["Good.", "We sat.", "Great.", "Fine.", "Cold soup."]
VOTES = [[-2, 2], [0, 0], [-3, 3], [-1, 1], [0.5, -0.5]]
TEXT = "\n".join(SENTENCES)


def two_reviews(model=TWO, sentences=SENTENCES):
    return [model.record(name, sentences, VOTES) for name in ("a", "b")]


def press(card, name):
    card.get_by_role("button", name=name, exact=True).click()


def tick(card, name):
    return card.get_by_role("checkbox", name=name, exact=True)


def test_a_label_and_evidence_by_mouse(review):
    page = review(two_reviews(), TWO)
    assert page.button("Download corrections (0)").is_disabled()
    press(page.card("b"), "neg")
    assert page.download() == [{"id": "b", "text": TEXT, "label": "neg"}]
    press(page.card("b"), "pos")
    tick(page.card("b"), "Sentence 1 is evidence for pos").uncheck()
    press(page.card("b"), "Show context")
    tick(page.card("b"), "Sentence 2 is evidence for pos").check()

    page.tab.reload()
    assert "Chosen by you" in page.card("b").inner_text()
    (row,) = page.download()
    assert [TEXT[start:end] for start, end in row["rationales"]] == ["We sat.", "Great.", "Fine."]
    page.choose("Show", "Corrected")
    assert page.ids() == ["b"]
    press(page.card("b"), "Clear")
    assert page.button("Download corrections (0)").is_disabled()
    assert page.count() == 0
    assert tick(page.card("b"), "Sentence 1 is evidence for pos").is_checked()


def test_a_label_and_evidence_by_keyboard(review):
    page = review(two_reviews(), TWO)
    for key in ["Tab", "Enter", "j", "2", "e", "ArrowDown", "Space"]:
        page.tab.keyboard.press(key)
    assert page.focused() == "Sentence 3 is evidence for pos"
    assert page.download() == [
        {"id": "b", "text": TEXT, "label": "pos", "rationales": [[0, 5], [21, 26]]}
    ]


def test_evidence_alone_keeps_the_datas_label_and_none_of_the_models_sentences(review):
    page = review([TWO.record("a", SENTENCES, VOTES, "neg")], TWO)
    tick(page.card("a"), "Sentence 5 is evidence for neg").check()
    # The model's sentences are for "pos", so they are not saved with it.
    assert page.download() == [{"id": "a", "text": TEXT, "label": "neg", "rationales": [[27, 37]]}]
    tick(page.card("a"), "Sentence 5 is evidence for neg").uncheck()
    assert page.download() == [{"id": "a", "text": TEXT, "label": "neg"}]


def test_the_download_has_the_users_own_id_text_and_offsets(review):
    model = MadeUpModel([0, 1])
    sentences = ["😀 good<br />\x00\x85\ud800 </template>", "𝒳\r\u2028\u202e&lt; bad", "So."]
    records = [
        model.record(name, sentences, VOTES[:3], query="Is\u202e it?") for name in (2**63 + 1, "7")
    ]
    page = review(records, model)
    for record in records:
        tick(page.card(record["id"]), "Sentence 1 is evidence for 1").uncheck()
    assert page.download() == [
        {
            "id": record["id"],
            "text": "\n".join(sentences),
            "label": 1,
            "query": "Is\u202e it?",
            "rationales": [[entry["start"], entry["end"]] for entry in record["rationale"][1:]],
        }
        for record in records
    ]


def test_several_labels_each_with_its_evidence(review):
    names = [f"Clause {number}" for number in range(8)]
    model = MadeUpModel(names, task="multi_label", per_label=True)
    votes = [[vote, vote, *[-3] * 6] for vote in (3, -1, 2, 1, -2)]
    page = review([model.record("a", SENTENCES, votes)], model)
    card = page.card("a")
    tick(card, "Sentence 1 is evidence for Clause 0").uncheck()
    press(card, "Show context")
    card.get_by_role("combobox", name="Evidence for").select_option(label="Clause 5")
    tick(card, "Sentence 5 is evidence for Clause 5").check()
    press(card, "All labels")
    tick(card, "Clause 1").uncheck()
    (row,) = page.download()
    assert row["label"] == ["Clause 0", "Clause 5"]
    assert row["rationales"] == [
        {"label": "Clause 0", "spans": [[14, 20], [21, 26]]},
        {"label": "Clause 5", "spans": [[27, 37]]},
    ]
    for name in row["label"]:
        tick(card, name).uncheck()
    answered = [names[number] for number in (0, 1, 5)]
    others = [name for name in names if name not in answered]
    assert page.download() == [
        {"id": "a", "text": TEXT, "label": [], "answered": answered, "model_labelled": others}
    ]


CLAUSES = MadeUpModel(["Audit", "Term", "Fees"], task="multi_label", per_label=True)
CLAUSE_VOTES = [[3, -3, -3], [2, -3, -3], [2, -3, -3], [-3, -2, -3], [-3, -3, -1]]


def test_a_found_sentence_is_ticked_only_for_a_named_label_and_unticking_leaves_nothing(review):
    page = review([CLAUSES.record("a", SENTENCES, CLAUSE_VOTES)], CLAUSES)
    card = page.card("a")
    page.control("Search").fill("soup")
    assert card.locator(".matches input").is_disabled()
    card.get_by_role("combobox", name="Evidence for").select_option(label="Fees")
    tick(card, "Sentence 5 is evidence for Fees").check()
    tick(card, "Sentence 5 is evidence for Fees").uncheck()
    assert page.button("Download corrections (0)").is_disabled()
    tick(card, "Sentence 5 is evidence for Fees").check()
    tick(card, "Term").check()
    (row,) = page.download()
    assert row["label"] == ["Audit", "Term", "Fees"]
    assert (row["answered"], row["model_labelled"]) == (["Term", "Fees"], ["Audit"])
    # Term's closest sentence was on the card.
    assert row["rationales"] == [
        {"label": "Term", "spans": [[21, 26]]},
        {"label": "Fees", "spans": [[27, 37]]},
    ]

    page.control("Search").fill("")
    page.choose("Current label", "Term")
    assert page.ids() == ["a"]
    assert texts_of(card.locator("summary"))[0].startswith("Term added by you")


def clause(review, label):
    """The card of one label, and a function that gives the sentences that are saved for it."""
    records = [CLAUSES.record("a", SENTENCES, CLAUSE_VOTES)]
    page = review(records, CLAUSES, f"#layout=list&about={label}")

    def saved():
        (row,) = page.download()
        assert row["answered"] == [CLAUSES.task.values[label]]
        return [TEXT[slice(*span)] for own in row.get("rationales", []) for span in own["spans"]]

    return page, page.card("a"), saved


def test_narrowed_evidence_survives_a_no(review):
    page, card, saved = clause(review, 0)
    tick(card, "Sentence 2 is evidence for Audit").uncheck()
    press(card, "No")
    assert saved() == []
    page.tab.reload()
    press(card, "Yes")
    assert saved() == ["Good.", "Great."]


def test_a_yes_to_a_missed_label_saves_only_the_sentence_that_was_shown(review):
    _, card, saved = clause(review, 2)
    assert not card.get_by_role("checkbox").is_checked()
    press(card, "Yes")
    assert saved() == texts_of(card.locator(".sentence p")) == ["Cold soup."]
    assert card.get_by_role("checkbox").is_checked()


def test_unticking_every_sentence_asks_for_a_no_or_a_sentence(review):
    page, card, saved = clause(review, 0)
    for box in card.get_by_role("checkbox").all():
        box.uncheck()
    press(card, "Yes")
    card.press("Enter")
    assert texts_of(card.locator(".status")) == ["Tick a sentence for Audit, or answer No."]
    assert page.button("Download corrections (0)").is_disabled()
    tick(card, "Sentence 2 is evidence for Audit").check()
    assert saved() == ["We sat."]


def test_a_sentence_against_the_answer_is_shown_and_not_saved(review):
    page = review([TWO.record("a", SENTENCES[:3], [[-2, 2], [1, -1], [-3, 3]])], TWO)
    assert texts_of(page.card("a").locator(".selected.other p")) == ["We sat."]
    press(page.card("a"), "pos")
    assert page.download()[0]["rationales"] == [[0, 5], [14, 20]]


def test_any_clicks_save_only_the_label_that_was_answered_and_sentences_that_were_shown(review):
    model = MadeUpModel(list("ABCDE"), task="multi_label", per_label=True)
    votes = np.random.default_rng(0).normal(-0.5, 2, (3, 5, 5))
    page = review([model.record(n, SENTENCES, own) for n, own in enumerate(votes)], model)
    faults, steps = page.tab.evaluate(Path(__file__).with_name("random_review.js").read_text(), 7)
    assert faults == []
    assert steps > 30


def test_undo_shows_a_row_that_is_no_longer_listed(review):
    page = review(two_reviews(), TWO)
    press(page.card("a"), "neg")
    page.choose("Show", "Not corrected")
    page.button("Undo").click()
    assert texts_of(page.tab.get_by_role("dialog").locator(".id bdi")) == ["a"]


def test_a_new_label_takes_the_reviewers_ticks_and_not_the_models(review):
    page = review(two_reviews(), TWO)
    tick(page.card("a"), "Sentence 1 is evidence for pos").uncheck()
    tick(page.card("a"), "Sentence 5 is evidence for pos").check()
    press(page.card("a"), "neg")
    assert page.download() == [{"id": "a", "text": TEXT, "label": "neg", "rationales": [[27, 37]]}]


def test_a_click_moves_no_control(review):
    model = MadeUpModel([f"A rather long name, number {number}" for number in range(6)])
    page = review([model.record("a", ["So."], range(6))], model)
    controls = page.card("a").locator(".controls button").all()
    before = [control.bounding_box() for control in controls]
    controls[2].dblclick()
    assert [control.bounding_box() for control in controls] == before
    assert page.download()[0]["label"] == model.task.values[2]


def test_undo_takes_back_one_step_and_redo_repeats_it(review):
    page = review(two_reviews(), TWO)
    tick(page.card("a"), "Sentence 1 is evidence for pos").uncheck()
    first = page.download()
    tick(page.card("a"), "Sentence 3 is evidence for pos").uncheck()
    second = page.download()
    press(page.card("a"), "Clear")
    page.button("Undo").click()
    assert page.download() == second
    page.tab.keyboard.press("u")
    assert page.download() == first != second
    page.button("Redo").click()
    assert page.download() == second


def test_a_number_and_one_of_many_classes(review):
    model = MadeUpModel(["value"], task="regression")
    page = review([model.record(0, ["So."], [3.5])], model)
    page.card(0).get_by_label("Correct value").fill("0")
    assert page.download() == [{"id": 0, "text": "So.", "label": 0, "rationales": [[0, 3]]}]

    names = [f"card_{number}" for number in range(57)] + ["failed_transfer", "coffee", "top_up_fee"]
    model = MadeUpModel(names[::-1])
    page = review([model.record(0, ["So."], range(60))], model)
    page.tab.keyboard.press("j")
    page.tab.keyboard.type("lfee")
    assert texts_of(page.card(0).get_by_role("option")) == ["top_up_fee", "coffee"]
    page.tab.keyboard.press("Escape")
    assert page.button("Download corrections (0)").is_disabled()
    page.tab.keyboard.type("lfee top\n")
    assert page.download()[0]["label"] == "top_up_fee"


def test_corrections_belong_to_one_pages_data(review):
    page = review(two_reviews(), TWO)
    twin = review(page.path)
    press(page.card("a"), "neg")
    twin.button("Download corrections (1)").wait_for()
    press(twin.card("b"), "neg")
    assert [row["id"] for row in twin.download()] == ["a", "b"]

    other_model = MadeUpModel(["bad", "good"])
    for other in (
        review(two_reviews(other_model), other_model),
        review(two_reviews(sentences=SENTENCES[::-1]), TWO),
    ):
        assert other.button("Download corrections (0)").is_disabled()


def test_a_browser_that_will_not_save_is_said_so_and_still_downloads(review):
    review.context.add_init_script("Storage.prototype.setItem = () => { throw new Error(); }")
    page = review(two_reviews(), TWO)
    press(page.card("a"), "neg")
    press(page.card("b"), "neg")
    assert "does not let the page save" in page.tab.get_by_role("alert").inner_text()
    assert len(page.download()) == 2


def test_training_on_the_download_changes_the_answer(review, trained, tmp_path):
    texts = ["Rancid gruel.", "The gruel was rancid.", "Such rancid gruel!", "Rancid, rancid."]
    rows = [{"id": f"new-{number}", "text": text} for number, text in enumerate(texts)]
    before = hier_select.predict(trained("gru"), rows)
    wanted = "neg" if before[0]["label"] == "pos" else "pos"
    page = review(before)
    for row in rows:
        press(page.card(row["id"]), wanted)
    page.download(tmp_path / "corrections.jsonl")

    recipe = recipe_for("gru", tmp_path / "model")
    recipe["data"] = {"corrections": str(tmp_path / "corrections.jsonl")}
    hier_select.train(recipe, dataset_for("gru"))
    assert hier_select.predict(tmp_path / "model", rows)[0]["label"] == wanted
