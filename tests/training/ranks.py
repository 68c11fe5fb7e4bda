"""What each rank runs in test_ranks.py: ranks.py FOLDER."""

import json
import os
import sys
from pathlib import Path

import torch
from datasets import Dataset

import hier_select
from hier_select.cli import main
from hier_select.runtime import examples
from hier_select.training import train as run
from hier_select.training.neural import fit as neural
from hier_select.training.neural.trainer import DocumentTrainer

from ..models import dataset_for, recipe_for

folder, rank = Path(sys.argv[1]), os.environ["RANK"]
mixture = recipe_for("milnet", folder / "mixture", max_steps=3, use_cpu=True)
mixture["model"]["sentence_pooling"] = "mean"
hier_select.train(mixture, dataset_for("gru", 64))

hier_select.train(recipe_for("ngrams", folder / "ngrams"), dataset_for("gru", 64))

seen = {"prepared": 0, "noise": [], "sentences": []}
read_splits, training_step, fit = run.read_splits, DocumentTrainer.training_step, neural.descend


def counted(source, settings, seed, scratch):
    seen["prepared"] += 1
    splits = read_splits(source, settings, seed, scratch)
    # Batches go to the ranks in turn, so rank 1 gets only one-sentence documents.
    rows = [
        row._replace(document=row.document.of([row.document.text[:40]])) if i // 4 % 2 else row
        for i, row in enumerate(splits.train)
    ]
    splits.train = splits.train.store(rows, scratch / "changed.arrow")
    return splits


def watched(trainer, model, inputs, *rest):
    seen["world"] = trainer.args.world_size
    seen["noise"].append(torch.rand(1).item())
    seen["sentences"].append(inputs["document_lengths"].max().item())
    return training_step(trainer, model, inputs, *rest)


def fitted(*arguments):
    result = fit(*arguments)
    seen["weights"] = {
        name: tensor.tolist() for name, tensor in result.model.model.state_dict().items()
    }
    return result


run.read_splits, DocumentTrainer.training_step, neural.descend = counted, watched, fitted
DocumentTrainer._get_train_sampler = lambda self, rows=None: torch.utils.data.SequentialSampler(
    self.train_dataset
)
dataset = dataset_for("gru", 64)
dataset["validation"] = Dataset.from_dict(dataset["test"][:7])
recipe = recipe_for(
    "gru",
    folder / "model",
    per_device_train_batch_size=4,
    per_device_eval_batch_size=4,
    use_cpu=True,
)
seen["metrics"] = hier_select.train(recipe, dataset)
(folder / f"{rank}.json").write_text(json.dumps(seen))
examples.BATCH_ROWS = 5
sys.exit(
    main(["predict", str(folder / "model"), sys.argv[2], "--output", str(folder / "out.jsonl")])
)
