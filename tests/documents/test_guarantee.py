"""The promises that hold for every kind of model."""

import json
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from hypothesis import example, given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import hier_select

from .. import models
from ..models import FAITHFUL, KINDS, TEXTS, numbers

explainer = cache(models.explainer)
AWKWARD = [
    "",
    " \n ",
    "?!... --",
    "zzyzx qwrt",
    "one line\nand another\r\n\r\nThe soup was awful",
    "no punctuation at all " * 200,
    "x" * 3000,
    "Plan B\xa0. Then go.<br /><br />The fish was lovely! \ud800 İstanbul ﬁn. 很好。مرحبا؟",
    "[PAD] <s> </s> [UNK] <pad>",
]
LARGER_ENCODERS = [
    "FacebookAI/roberta-base",
    "google-t5/t5-small",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]


def check(pipe, text):
    """Offsets are exact, and a faithful rationale gives the answer again."""
    record = pipe(text, unselected=True)
    sentences = record["rationale"] + record["unselected"]
    for span in sentences + [word for entry in sentences for word in entry["words"]]:
        assert text[span["start"] : span["end"]] == span["text"] != ""
    assert [e["index"] for e in record["rationale"]] == sorted(
        e["index"] for e in record["rationale"]
    )
    if "label_rationales" in record:
        for label, entries in record["label_rationales"].items():
            (again,) = pipe([[entry["text"] for entry in entries]], all_sentences=True)
            assert again["probabilities"][label] == pytest.approx(
                record["probabilities"][label], abs=1e-4
            )
    if record["strict"] or (record["faithful"] and "label_rationales" not in record):
        (again,) = pipe([[entry["text"] for entry in record["rationale"]]], all_sentences=True)
        assert numbers(again) == pytest.approx(numbers(record), abs=1e-4)
    return record


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_offsets_and_the_guarantee(stored, kind):
    for text in TEXTS + AWKWARD:
        assert check(explainer(stored(kind)), text)["faithful"] == (kind in FAITHFUL)


pieces = st.sampled_from(
    [". ", "! ", "\n", " ", "<br />", "“", "'", "The soup was awful", "n't", "\u0301", "a" * 90]
)
texts = st.lists(
    pieces | st.text(st.characters(exclude_categories=()), max_size=12), max_size=25
).map("".join)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "gru",
        "adaptive",
        "per_label",
        "wordpiece",
        "bytes",
        "unigram",
        "cascade",
        "ngrams",
        "ngrams_labels",
    ],
)
@given(text=texts)
@example(text="<br<br />>. A<p\x00>b")
def test_arbitrary_unicode(stored, kind, text):
    check(explainer(stored(kind)), text)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["encoder", "reader"])
def test_an_encoder_with_tied_weights_reloads(role, tmp_path):
    encoder = models.tiny_encoder("unigram", tmp_path / "encoder")
    size = transformers.AutoConfig.from_pretrained(encoder).vocab_size
    config = transformers.T5Config(vocab_size=size, d_model=8, d_kv=4, d_ff=8, num_layers=1)
    original = transformers.T5EncoderModel(config)
    original.save_pretrained(encoder)
    training = {"output_dir": tmp_path / "model", "max_steps": 1, "learning_rate": 0.0}
    model = {role: encoder}
    hier_select.train({"model": model, "training": training}, models.dataset_for("gru", 20))
    pipe = models.explainer(tmp_path / "model")
    (loaded,) = [m for m in pipe.model.modules() if isinstance(m, transformers.T5EncoderModel)]
    assert loaded.encoder.embed_tokens.weight is loaded.shared.weight
    assert loaded.shared.weight.equal(original.shared.weight)
    assert check(pipe, TEXTS[0])["faithful"]


larger = pytest.mark.skipif(
    not os.environ.get("HIER_SELECT_HUB"), reason="HIER_SELECT_HUB=1 allows the larger downloads"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [models.MINILM, *(pytest.param(name, marks=larger) for name in LARGER_ENCODERS)]
)
def test_real_encoders(name, tmp_path):
    training = {
        "output_dir": tmp_path,
        "max_steps": 1,
        "per_device_train_batch_size": 2,
        "save_strategy": "no",
    }
    dataset = models.dataset_for("gru", 20)["train"]
    hier_select.train({"model": {"encoder": name}, "training": training}, dataset)
    pipe = models.explainer(tmp_path)
    for text in TEXTS[:2] + AWKWARD:
        check(pipe, text)
    (entry,) = pipe("Unforgettably schmaltzy Überraschung!")["rationale"]
    assert [word["text"] for word in entry["words"]] == [
        "Unforgettably",
        "schmaltzy",
        "Überraschung",
    ]


def test_a_count_of_sentences_needs_no_flag_to_be_given_back(stored):
    pipe = explainer(stored("gru"))
    records = pipe(TEXTS)
    again = pipe([[entry["text"] for entry in record["rationale"]] for record in records])
    assert_close(list(map(numbers, again)), list(map(numbers, records)), atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in FAITHFUL if "label" not in kind])
def test_with_the_selection_held_other_text_changes_no_logit(stored, kind):
    pipe, selection = explainer(stored(kind)), torch.tensor([False, True, False, True])
    kept = ["The soup was awful.", "What lovely fish they have!"]
    logits = [
        pipe.model(
            **pipe.tokenizer([[other, kept[0], other, kept[1]]], return_tensors="pt"),
            selection=selection,
        ).logits
        for other in ("We went there on Monday.", "Perfect, superb, wonderful music and bread!")
    ]
    assert_close(*logits)


@pytest.mark.parametrize(
    "kind", ["gru", "share", "adaptive", "wordpiece", "ngrams", "ngrams_embeddings"]
)
def test_the_logits_are_the_mean_of_the_votes(stored, kind):
    for record in explainer(stored(kind))(TEXTS):
        votes = torch.tensor([list(entry["logits"].values()) for entry in record["rationale"]])
        assert record["additive"]
        assert votes.mean(0).softmax(0).tolist() == pytest.approx(numbers(record), abs=1e-5)


def test_a_cascade_has_no_votes_and_says_so(stored):
    record = explainer(stored("cascade"))(TEXTS[0])
    assert (record["faithful"], record["additive"]) == (True, False)
    assert [entry["logits"] for entry in record["rationale"]] == [None] * 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_neither_batch_mates_nor_padding_matter(stored, kind, side):
    model = AutoModelForSequenceClassification.from_pretrained(stored(kind))
    tokenizer, texts = AutoTokenizer.from_pretrained(stored(kind)), TEXTS[:4] + AWKWARD[:4]
    together = model(
        **tokenizer(texts, padding=True, padding_side=side, return_tensors="pt")
    ).logits
    alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    assert_close(together, alone, atol=1e-4, rtol=1e-5)
    found = model.config.labels.probabilities(together.detach().numpy())
    np.testing.assert_allclose(found, list(map(numbers, explainer(stored(kind))(texts))), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "wordpiece"])
def test_a_long_document_is_read_whole_in_chunks(stored, kind, monkeypatch):
    pipe, text = explainer(stored(kind)), "We went there on Monday. " * 400 + "The soup was awful."
    whole = pipe(text, unselected=True)
    assert len(whole["rationale"] + whole["unselected"]) == 401
    monkeypatch.setattr(pipe.model.encoder, "chunk_tokens", lambda ids: 100)
    assert numbers(pipe(text)) == pytest.approx(numbers(whole), abs=1e-5)
    assert numbers(pipe(text.replace("awful", "superb"), top_k="all")) != numbers(
        pipe(text, top_k="all")
    )


@pytest.mark.slow
def test_a_new_offline_process_gives_the_same_answers(stored):
    program = """import hier_select, json, sys, transformers
texts = json.loads(sys.argv[1])
pipes = [transformers.pipeline("rationale-classification", model=m) for m in sys.argv[2:]]
print(json.dumps([pipe(texts) for pipe in pipes]))"""
    folders = [stored(kind) for kind in KINDS]
    command = [sys.executable, "-c", program, json.dumps(TEXTS), *folders]
    output = subprocess.check_output(command, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    for folder, records in zip(folders, json.loads(output), strict=True):
        np.testing.assert_allclose(
            list(map(numbers, records)), list(map(numbers, explainer(folder)(TEXTS))), atol=1e-4
        )


@pytest.mark.parametrize("kind", ["gru", "bytes", "cascade", "ngrams"])
def test_the_stock_pipeline(stored, kind):
    found = transformers.pipeline("text-classification", model=str(stored(kind)))(
        TEXTS, batch_size=5
    )
    for stock, record in zip(found, explainer(stored(kind))(TEXTS), strict=True):
        assert stock == {
            "label": record["label"],
            "score": pytest.approx(record["score"], abs=1e-5),
        }


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "rate"), [("gru", 0.03), ("ngrams", 1.5)])
def test_the_stock_trainer(stored, tmp_path, kind, rate):
    model = AutoModelForSequenceClassification.from_pretrained(stored(kind))
    tokenizer = AutoTokenizer.from_pretrained(stored(kind))
    # Labels are flipped, so only real training brings the loss down.
    rows = [
        {**tokenizer(row["text"]), "label": int(row["label"] == "neg")}
        for row in models.rows_for("gru", 64, 5)
    ]
    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=rate, report_to="none", dataloader_pin_memory=False
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    before = trainer.evaluate(rows)["eval_loss"]
    trainer.train()
    assert trainer.evaluate(rows)["eval_loss"] < before / 2
    assert trainer.predict(rows).predictions.shape == (64, 2)
