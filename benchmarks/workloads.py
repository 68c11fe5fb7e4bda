"""What `benchmarks.speed` times. Each function prepares, and returns (rows, work to time)."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import torch
from datasets import Dataset

import hier_select
from hier_select.neural.batch import flat_inputs
from hier_select.neural.engine import load
from hier_select.runtime.examples import Example, batches
from hier_select.runtime.text.sentences import Document

from . import packed_han

Workload = tuple[int, Callable[[], object]]


def sample(file: Path, count: int) -> Dataset:
    return Dataset.from_parquet(str(file)).shuffle(seed=0).select(range(count))


def steps(args: Namespace, ours: bool, training: bool) -> Workload:
    """Bare model steps on batches that are ready on the device."""
    saved = load(args.han)
    model, tokenizer = saved.model, saved.tokenizer
    rows = sample(args.data / "train.parquet", args.batch_size * args.steps)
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


def explain(args: Namespace, folder: Path, count: int, rationale: bool = True) -> Workload:
    """From raw text to labels or to records."""
    model = hier_select.load(folder, args.device)
    texts = sample(args.data / "test.parquet", count)["text"]
    examples = [Example(i, Document.of(text)) for i, text in enumerate(texts)]

    def work() -> None:
        for batch in batches(examples, lambda example: len(example.document.text)):
            if rationale:
                model.records(batch)
            else:
                model.task.answers(model.engine.run(model.encode(batch)).logits)

    return len(examples), work
