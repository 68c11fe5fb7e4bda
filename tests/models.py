"""Tiny models of every kind, trained on generated reviews."""

import random
import re
from pathlib import Path

import torch
import transformers
from datasets import Dataset, DatasetDict
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors, trainers
from tokenizers import models as backends

import hier_select
from examples.generate_reviews import WORDS, reviews, sentence
from hier_select.neural.tokenizer import HierSelectTokenizer
from hier_select.runtime.text.encoder import TextEncoder
from hier_select.runtime.text.normalise import TEXT_RULES
from hier_select.runtime.text.options import TextOptions
from hier_select.runtime.text.sentences import Document, split_sentences
from hier_select.storage.config import FORMAT_VERSION

from .asking import question_rows

ROOT = Path(__file__).parent.parent
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {"embedding_size": 8, "hidden_size": 6, "word_pooling": {"name": "attention", "hidden": 8}}
DMIS = {"name": "dmis", "hidden": 8, "decay": 0.8}
KINDS = {
    "gru": {},
    "share": {"sentence_pooling": {**DMIS, "k": 0.3}},
    "adaptive": {"sentence_pooling": {**DMIS, "name": "adaptive", "budget": 1.5}},
    "per_label": {"per_label": True, "sentence_pooling": {**DMIS, "k": 1}},
    "regression": {},
    "wordpiece": {"encoder": "wordpiece"},
    "bytes": {"encoder": "bytes"},
    "unigram": {"encoder": "unigram"},
    "cascade": {"reader": "wordpiece"},
    "han": {"sentence_pooling": {"name": "attention", "hidden": 8}},
    "paper": {"faithful": False, "word_pooling": {**DMIS, "k": 2, "normalize": True}},
    "milnet": {
        "encoder": "cnn",
        "head": "mixture",
        "word_pooling": "max",
        "sentence_pooling": "attention",
    },
}
KINDS |= {
    "strict": {"strict": True},
    "strict_labels": {"strict": True, "sentence_pooling": {**DMIS, "k": 2}},
}
FROZEN_READER = {"encoder": "ngrams", "reader": "wordpiece", "freeze_encoder": True}
NGRAM_KINDS = {
    "ngrams": {},
    "ngrams_strict": {"strict": True},
    "ngrams_share": {"sentence_pooling": {"k": 0.3}},
    "ngrams_adaptive": {"sentence_pooling": {"name": "adaptive", "budget": 1.5}},
    "ngrams_labels": {},
    "ngrams_regression": {},
    "ngrams_embeddings": {"sentence_embeddings": "wordpiece"},
    "ngrams_shortlist": {"sentence_embeddings": "wordpiece", "shortlist": 4},
    "ngrams_shortlist_labels": {"sentence_embeddings": "wordpiece", "shortlist": 3},
    "ngrams_reader": FROZEN_READER,
    "ngrams_reader_labels": {**FROZEN_READER, "sentence_pooling": {"k": 1}},
}
KINDS |= NGRAM_KINDS | {"ngrams_tuned_reader": {"encoder": "ngrams", "reader": "wordpiece"}}
QUESTION_KINDS = {
    "questions": {},
    "questions_new": {},
    "questions_reader": {"reader": "wordpiece", "shortlist": 4},
    "questions_gru": {**SMALL, "sentence_pooling": DMIS, "word_dropout": 0, "rationale_loss": 3},
}
_FIELDS = {"fields": {"Visit": "date", "Home": "place"}}
_NAMES = {"labels": {"neg": "awful", "pos": "superb"}}
DATA_KINDS = {
    "fields": _FIELDS,
    "fields_and_labels": _FIELDS | {"ignore": ["booked on"]},
    "names": _NAMES,
    "names_labels": _NAMES | {"task": "multi_label"},
}
QUESTIONS = [{"text": row["text"], "query": row["query"]} for row in question_rows(3, seed=2)]
FAITHFUL = [kind for kind in KINDS if kind not in ("han", "paper", "milnet")]
TEXTS = [row["text"] for row in reviews(12, seed=2)]


def tiny_encoder(kind, folder, window=48):
    """A random encoder with a short window, and a tokenizer of that kind."""
    if folder.exists():
        return str(folder)
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    texts = [row["text"] for row in reviews(100, seed=0)]
    # The WordPiece and Unigram trainers break ties in hash order, so those pieces are listed
    # here. A word of over five letters is two pieces.
    words = sorted({word for text in texts for word in re.findall(r"\w+", text.lower())})
    heads, tails = [word[:5] for word in words], [word[5:] for word in words if word[5:]]
    letters = sorted(set("".join(texts) + "".join(words)) - {" "})
    if kind == "wordpiece":
        pieces = [*special, *letters, *heads, *(f"##{tail}" for tail in letters + tails)]
        numbered = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
        backend = Tokenizer(backends.WordPiece(numbered, unk_token="<unk>"))
        backend.normalizer, backend.pre_tokenizer = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        )
        config = transformers.BertConfig
    elif kind == "bytes":
        backend = Tokenizer(backends.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = trainers.BpeTrainer(
            vocab_size=380,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            special_tokens=special,
            show_progress=False,
        )
        backend.train_from_iterator(texts, trainer)
        config = transformers.RobertaConfig
    else:
        pieces = [*special, "▁", *letters, *(f"▁{head}" for head in heads), *tails]
        scored = [(piece, -1.0) for piece in dict.fromkeys(pieces)]
        backend = Tokenizer(backends.Unigram(scored, special.index("<unk>")))
        backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
        config = transformers.XLMRobertaConfig
    backend.add_special_tokens(special)
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    transformers.TokenizersBackend(
        tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>"
    ).save_pretrained(folder)
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    torch.manual_seed(0)
    settings = config(
        vocab_size=backend.get_vocab_size(),
        max_position_embeddings=window + 2,
        pad_token_id=1,
        **sizes,
    )
    transformers.AutoModel.from_config(settings).save_pretrained(folder)
    return str(folder)


def rows_for(kind, count, seed):
    if kind in QUESTION_KINDS:
        return question_rows(count // 4, seed, fixed=kind != "questions_new")
    rows, rng = reviews(count, seed), random.Random(seed)
    for row in rows:
        if kind.endswith("regression"):
            row["label"] = 100.5 if row["label"] == "pos" else 80.5
        elif kind.endswith(("label", "labels")):
            row["label"] = rng.choice([["neg"], ["pos"], ["neg", "pos"]])
            parts = [sentence(rng, label) for label in [*row["label"], None, None, None]]
            row["text"] = " ".join(rng.sample(parts, len(parts)))
    return rows


def is_opinion(text, label=None):
    return any(word in text for name in WORDS if label in (None, name) for word in WORDS[name])


def recipe_for(kind, folder, root=None, **training):
    model = {**SMALL, "sentence_pooling": DMIS, "dropout": 0.1, **KINDS.get(kind, {})}
    if kind.startswith(("ngrams", "questions")):
        model = dict((KINDS | QUESTION_KINDS)[kind])
    for key in ("encoder", "reader", "sentence_embeddings"):
        if model.get(key) not in (None, "cnn", "ngrams"):
            model[key] = tiny_encoder(model[key], root / f"encoder-{model[key]}")
    defaults = {
        "num_train_epochs": 7,
        "learning_rate": 0.03,
        "head_learning_rate": 0.03,
        "disable_tqdm": True,
    }
    if kind in (*NGRAM_KINDS, "questions", "questions_new"):
        defaults = {}
    elif kind in ("questions_reader", "ngrams_tuned_reader"):
        defaults["num_train_epochs"] = 2
    elif kind == "milnet":  # Its attention can take this long to find the opinions.
        defaults |= {"num_train_epochs": 12, "early_stopping_patience": None}
    recipe = {"model": model, "training": {"output_dir": str(folder), **defaults, **training}}
    return recipe | ({"data": {"query_column": "query"}} if kind in QUESTION_KINDS else {})


def dataset_for(kind, count=300):
    splits = {"train": rows_for(kind, count, 0), "test": rows_for(kind, 41, 1)}
    return DatasetDict({name: Dataset.from_list(rows) for name, rows in splits.items()})


def train_kind(kind, folder, root=None, **training):
    return hier_select.train(recipe_for(kind, folder, root, **training), dataset_for(kind))


def word_tokenizer(words, **options):
    options = TextOptions(**{"text_rules": TEXT_RULES, **options})
    return HierSelectTokenizer.from_encoder(TextEncoder.from_words(words, options))


def sentences(*cells, **options):
    """The sentences of a document, as they were typed."""
    options = TextOptions(**{"text_rules": TEXT_RULES, **options})
    document = Document(cells)
    mapped, spans = split_sentences(document, options)
    return [document.text[slice(*mapped.original_span(*span))] for span in spans]


def manual(page, section=None):
    """The text of a page of the manual, or of one of its top sections."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return text.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else text


def stored(kind):
    """The folder of a tiny stored model. A GRU cascade is no longer trained, but still runs."""
    return ROOT / "tests/fixtures" / f"format-{3 if kind == 'cascade' else FORMAT_VERSION}" / kind


def explainer(folder):
    return transformers.pipeline("rationale-classification", model=str(folder))


def numbers(record):
    """What must stay the same when an answer is reproduced."""
    return list(record["probabilities"].values()) or [record["label"]]
