"""What `benchmarks.speed` times. Each function prepares, and returns (rows, work to time)."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import hier_select
from hier_select.neural.batch import flat_inputs
from hier_select.neural.engine import load
from hier_select.recipe import read_sections
from hier_select.runtime.examples import Example, batches
from hier_select.runtime.text.sentences import Document

from . import packed_han
from .flat_encoder import MINILM, FlatClassifier, subset

Workload = tuple[int, Callable[[], object]]
RECIPES = Path(__file__).parent.parent / "recipes"


def texts(args: Namespace, count: int, words: int | None = None) -> list[str]:
    """Test reviews or, given `words`, documents of that length made by joining them."""
    reviews = list(subset(args.data / "test.parquet", count * (words or 100) // 100, 0)["text"])
    if words is None:
        return reviews
    run = " ".join(reviews).split(" ")
    return [" ".join(run[i * words : (i + 1) * words]) for i in range(count)]


def steps(args: Namespace, ours: bool, training: bool) -> Workload:
    """Bare model steps on batches that are ready on the device."""
    saved = load(args.han)
    model, tokenizer = saved.model, saved.tokenizer
    rows = subset(args.data / "train.parquet", args.batch_size * args.steps, 0)
    ready = []
    for batch in rows.iter(args.batch_size):
        encoded = tokenizer.encode_documents(batch["text"])
        inputs = flat_inputs(encoded)
        ready.append({**inputs, "labels": torch.tensor(batch["label"])})
    if ours:
        ready = [{name: tensor.to(args.device) for name, tensor in b.items()} for b in ready]
    else:
        ready = [packed_han.collate(batch, args.device) for batch in ready]
        model = packed_han.PackedHAN(
            len(tokenizer), model.config.embedding_size, model.config.num_labels
        )
    model.to(args.device).train(training)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def work() -> None:
        for batch in ready:
            with torch.inference_mode(not training):
                loss = model(**batch).loss if ours else model(*batch)
            if training:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        if args.device == "cuda":
            torch.cuda.synchronize()

    return len(rows), work


def epoch(args: Namespace) -> Workload:
    """Trainer's own clock over one epoch of han.yaml: loading, steps, validation, checkpoint."""
    data = {"data.path": str(args.data / "train.parquet"), "model.vectors": args.vectors}
    data |= {
        "training.num_train_epochs": 1,
        "training.disable_tqdm": True,
    }

    def work() -> float:
        with tempfile.TemporaryDirectory() as folder:
            recipe = read_sections(
                RECIPES / "imdb" / "han.yaml", {**data, "training.output_dir": folder}
            )
            return hier_select.train(recipe)["train_samples_per_second"]

    return 0, work


def explain(
    args: Namespace,
    folder: Path,
    documents: tuple,
    rationale: bool = True,
    top_k: int | None = None,
    bf16: bool = False,
) -> Workload:
    """From raw text to labels or to records."""
    explainer = hier_select.load(folder, args.device).with_options(top_k)
    examples = [Example(i, Document.of(text)) for i, text in enumerate(texts(args, *documents))]

    def work() -> None:
        for batch in batches(examples, lambda example: len(example.document.text)):
            with torch.autocast(args.device, torch.bfloat16, enabled=bf16):
                if rationale:
                    explainer.records(batch)
                else:
                    explainer.task.answers(explainer.engine.run(explainer.encode(batch)).logits)

    return len(examples), work


def flat(args: Namespace, documents: tuple, bf16: bool = False) -> Workload:
    chosen = texts(args, *documents)
    return len(chosen), partial(
        FlatClassifier(MINILM, 2, bf16=bf16).to(args.device).predict, chosen
    )


def integrated_gradients(args: Namespace, count: int) -> Workload:
    """Captum's default of 50 steps, over the word embeddings of every window."""
    from captum.attr import LayerIntegratedGradients

    model, chosen = (
        FlatClassifier(MINILM, 2).to(args.device).eval().requires_grad_(False),
        texts(args, count),
    )
    method = LayerIntegratedGradients(
        lambda ids: model.head(model.encoder(ids).last_hidden_state.mean(1)),
        model.encoder.get_input_embeddings(),
    )

    def work() -> None:
        targets = model.predict(chosen).argmax(1).tolist()
        for number, window in model.windows(chosen):
            ids = torch.tensor([window], device=args.device)
            method.attribute(ids, target=targets[number], internal_batch_size=10)

    return count, work


def command(args: Namespace) -> Workload:
    """The whole `predict` command on the test split: start-up, reading, tokenising, export."""

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            words = ["predict", args.faithful, args.data, "--output", Path(folder, "out.jsonl")]
            subprocess.run(
                [sys.executable, "-m", "hier_select", *words], check=True, capture_output=True
            )

    return len(subset(args.data / "test.parquet", None, 0)), work
