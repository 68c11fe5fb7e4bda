"""What each rank runs in test_ranks.py: ranks.py FOLDER."""

import json
import os
import sys
from pathlib import Path

import torch
from datasets import Dataset

import hier_select
from hier_select.cli import main
from hier_select.documents import inference
from hier_select.training import data, run
from hier_select.training.trainer import DocumentTrainer

from ..models import dataset_for, recipe_for

folder, rank = Path(sys.argv[1]), os.environ["RANK"]
seen = {"prepared": 0, "noise": [], "sentences": []}
read_splits, training_step, score = data.read_splits, DocumentTrainer.training_step, run._score


def counted(*arguments):
    seen["prepared"] += 1
    splits = read_splits(*arguments)
    # Batches go to the ranks in turn, so rank 1 gets only one-sentence documents.
    for number, row in enumerate(splits["train"]):
        if number // 4 % 2:
            splits["train"][number] = row._replace(
                document=row.document.of([row.document.text[:40]])
            )
    return splits


def watched(trainer, model, inputs, *rest):
    seen["noise"].append(torch.rand(1).item())
    seen["sentences"].append(inputs["document_lengths"].max().item())
    return training_step(trainer, model, inputs, *rest)


def scored(trainer, model, prepared):
    seen["world"] = trainer.args.world_size
    seen["weights"] = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    return score(trainer, model, prepared)


data.read_splits, DocumentTrainer.training_step, run._score = counted, watched, scored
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
inference.BATCH_ROWS = 5
sys.exit(
    main(["predict", str(folder / "model"), sys.argv[2], "--output", str(folder / "out.jsonl")])
)
