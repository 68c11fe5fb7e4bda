"""Tiny models of every kind, trained on generated reviews."""

import random
from pathlib import Path

import torch
import transformers
from datasets import Dataset, DatasetDict
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors, trainers
from tokenizers import models as backends

import hier_select
from examples.generate_reviews import WORDS, reviews, sentence

ROOT = Path(__file__).parent.parent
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
    "cascade": {"reader": "wordpiece", "selector_epochs": 5},
    "han": {"sentence_pooling": {"name": "attention", "hidden": 8}},
    "paper": {"faithful": False, "word_pooling": {**DMIS, "k": 2, "normalize": True}},
    "milnet": {
        "encoder": "cnn",
        "head": "mixture",
        "word_pooling": "max",
        "sentence_pooling": "attention",
    },
}
FAITHFUL = [kind for kind in KINDS if kind not in ("han", "paper", "milnet")]
TEXTS = [row["text"] for row in reviews(12, seed=2)]


def tiny_encoder(kind, folder):
    """A random encoder with a window of 48 tokens, and a tokenizer of that kind."""
    if folder.exists():
        return str(folder)
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    common = {"special_tokens": special, "show_progress": False}
    if kind == "wordpiece":
        backend = Tokenizer(backends.WordPiece(unk_token="<unk>"))
        backend.normalizer, backend.pre_tokenizer = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        )
        trainer, config = (
            trainers.WordPieceTrainer(vocab_size=160, **common),
            transformers.BertConfig,
        )
    elif kind == "bytes":
        backend = Tokenizer(backends.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer, config = (
            trainers.BpeTrainer(vocab_size=380, initial_alphabet=alphabet, **common),
            transformers.RobertaConfig,
        )
    else:
        backend = Tokenizer(backends.Unigram())
        backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
        trainer, config = (
            trainers.UnigramTrainer(vocab_size=120, unk_token="<unk>", **common),
            transformers.XLMRobertaConfig,
        )
    backend.train_from_iterator([row["text"] for row in reviews(100, seed=0)], trainer)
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
        vocab_size=backend.get_vocab_size(), max_position_embeddings=50, pad_token_id=1, **sizes
    )
    transformers.AutoModel.from_config(settings).save_pretrained(folder)
    return str(folder)


def rows_for(kind, count, seed):
    rows, rng = reviews(count, seed), random.Random(seed)
    for row in rows:
        if kind == "regression":
            row["label"] = 100.5 if row["label"] == "pos" else 80.5
        elif kind == "per_label":
            row["label"] = rng.choice([["neg"], ["pos"], ["neg", "pos"]])
            parts = [sentence(rng, label) for label in [*row["label"], None, None, None]]
            row["text"] = " ".join(rng.sample(parts, len(parts)))
    return rows


def is_opinion(text, label=None):
    return any(word in text for name in WORDS if label in (None, name) for word in WORDS[name])


def recipe_for(kind, folder, root=None, **training):
    model = {**SMALL, "sentence_pooling": DMIS, "dropout": 0.1, **KINDS[kind]}
    for key in ("encoder", "reader"):
        if model.get(key) not in (None, "cnn"):
            model[key] = tiny_encoder(model[key], root / f"encoder-{model[key]}")
    defaults = {
        "num_train_epochs": 7,
        "learning_rate": 0.03,
        "head_learning_rate": 0.03,
        "disable_tqdm": True,
    }
    return {"model": model, "training": {"output_dir": str(folder), **defaults, **training}}


def dataset_for(kind, count=300):
    splits = {"train": rows_for(kind, count, 0), "test": rows_for(kind, 41, 1)}
    return DatasetDict({name: Dataset.from_list(rows) for name, rows in splits.items()})


def train_kind(kind, folder, root=None, **training):
    return hier_select.train(recipe_for(kind, folder, root, **training), dataset_for(kind))


def explainer(folder):
    return transformers.pipeline("rationale-classification", model=str(folder))


def numbers(record):
    """What must stay the same when an answer is reproduced."""
    return list(record["probabilities"].values()) or [record["label"]]
