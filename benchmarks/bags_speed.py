"""Times cross-validation against torchmil's ABMIL, on the same folds.

ABMIL has classic.yaml's widths, batches and epochs.

Needs `pip install torchmil`.
"""

import argparse
import json
import time

import numpy as np
import torch
from torch import nn
from torchmil.models import ABMIL

from hier_select.bags.bagset import BagSet
from hier_select.bags.cross_validation import cross_validate, fold_masks
from hier_select.bags.recipe import BagRecipe
from hier_select.utils.processes import tune_allocator

from .bag_tables import CLASSIC, bags_of, common_options, our_recipe


def abmil(recipe: BagRecipe, bags: BagSet) -> dict[str, float]:
    settings, model_settings, correct = recipe.training, recipe.model, []
    labels, (width,) = torch.tensor(bags.labels).float(), model_settings.hidden_sizes
    for mask in np.concatenate(list(fold_masks(bags, settings))):
        torch.manual_seed(settings.seed)
        rows = np.concatenate(bags.take(np.flatnonzero(mask)).instances)
        mean, deviation = rows.mean(0), np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
        scaled = [
            torch.tensor((bag - mean) / deviation).clamp(-model_settings.clip, model_settings.clip)
            for bag in bags.instances
        ]

        def padded(chosen: np.ndarray, scaled: list = scaled) -> list[torch.Tensor]:
            parts = ([scaled[i] for i in chosen], [torch.ones(len(scaled[i])) for i in chosen])
            return [nn.utils.rnn.pad_sequence(part, batch_first=True) for part in parts]

        encoder = nn.Sequential(
            nn.Linear(bags.width, width), nn.ReLU(), nn.Dropout(model_settings.dropout)
        )
        model = ABMIL((bags.width,), model_settings.pooling["hidden"], feat_ext=encoder)
        optimizer = torch.optim.AdamW(
            model.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        count, rng = -(-len(bags) // settings.per_device_train_batch_size), np.random.default_rng(0)
        schedule = torch.optim.lr_scheduler.LinearLR(
            optimizer, 1, 0, count * settings.num_train_epochs
        )
        for _ in range(settings.num_train_epochs):
            for chosen in np.array_split(rng.permutation(np.flatnonzero(mask)), count):
                optimizer.zero_grad()
                sum(model.compute_loss(labels[chosen], *padded(chosen))[1].values()).backward()
                optimizer.step()
                schedule.step()
        with torch.no_grad():
            correct += (
                (model.eval()(*padded(np.flatnonzero(~mask))) > 0) == labels[~mask]
            ).tolist()
    return {"accuracy": float(np.mean(correct))}


def main() -> None:
    args = argparse.ArgumentParser(description=__doc__, parents=[common_options()]).parse_args()
    tune_allocator()
    sets = [bags_of(args, name) for name in CLASSIC]
    systems = [
        ("torchmil ABMIL", abmil, "classic"),
        *((f"{file}.yaml", cross_validate, file) for file in ("best", "best_faithful")),
    ]
    for name, system, file in systems:
        recipe, start = our_recipe(args, file), time.process_time()
        accuracy = np.mean([system(recipe, bags)["accuracy"] for bags in sets])
        result = {"system": name, "accuracy": accuracy, "cpu_seconds": time.process_time() - start}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
