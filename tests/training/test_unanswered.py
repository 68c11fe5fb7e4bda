"""A label that nobody answered for a row trains nothing."""

import random

import numpy as np
import pytest

from hier_select.data.corpus import Corpus
from hier_select.data.tasks import TASKS
from hier_select.linear import training
from hier_select.linear.preparation import Start, word_encoder
from hier_select.recipe import Recipe, read_sections
from hier_select.runtime.examples import Example
from hier_select.runtime.text.sentences import Document

CLAUSES = {"law": "Texas law governs this deal.", "audit": "The buyer may inspect the books."}
FILLER = ["We met on Monday.", "Notices go by post.", "Headings are for ease.", "It was signed."]


@pytest.mark.parametrize("with_evidence", [False, True])
def test_unanswered_rows_are_not_negative_rows(tmp_path, with_evidence):
    rng, examples = random.Random(0), []
    for number in range(60):
        has = [name for name in CLAUSES if rng.random() < 0.5]
        answered = ["law", "audit"] if number < 14 else ["audit"]
        sentences = [*(CLAUSES[name] for name in has), *rng.sample(FILLER, 3), f"Deal {number}."]
        text, labels = " ".join(sentences), [name for name in has if name in answered]
        spans = {n: [(text.index(CLAUSES[n]), text.index(CLAUSES[n]) + 9)] for n in labels}
        example = Example(number, Document([text]), labels, answered=answered)
        if with_evidence:
            example = example._replace(label_gold=spans, gold=[own[0] for own in spans.values()])
        examples.append(example)
    rows = Corpus.store(examples, tmp_path / "rows")
    recipe = Recipe.parse(
        read_sections({"data": {"rationale_column": "marks"} if with_evidence else {}})
    )
    task = TASKS["multi_label"](["audit", "law", "never"])
    model, _ = training.train(recipe, task, rows, Start(word_encoder(recipe, rows)))
    documents = [Document([" ".join([*FILLER, *more])]) for more in ([CLAUSES["law"]], [])]
    logits = model.engine.run(model.encoder.encode(documents)).logits
    assert model.engine.task.labels_of(logits) == [["law"], []]
    assert model.engine.task.probabilities(logits)[0, 1] > 0.75
    assert np.ptp(logits[:, 2]) == 0
