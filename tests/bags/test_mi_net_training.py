"""The recipes in recipes/bags/paper/ train as MI-Net's own code does."""

import copy

import numpy as np
import pytest
import torch

from hier_select.bags import stack as optimizers
from hier_select.bags.fitting import build_config, fit
from hier_select.bags.recipe import BagRecipe
from hier_select.bags.steps import Steps
from hier_select.recipe import read_sections

from ..models import ROOT
from .test_models import easy, recipe_of

PAPER_RECIPES = sorted((ROOT / "recipes/bags/paper").glob("*.yaml"))


@pytest.mark.parametrize("path", PAPER_RECIPES, ids=lambda path: path.stem)
def test_weights_start_glorot_uniform_and_biases_at_zero(path):
    flags = {"training.num_train_epochs": 1, "training.learning_rate": 1e-12}
    recipe, bags = BagRecipe.parse(read_sections(path, flags)), easy(4)
    assert recipe.training.optim == "mi_net_sgd"
    (model,) = fit(build_config(recipe, bags), bags, recipe.training)
    for layer in model.layers:
        bound = (6 / (layer.in_features + layer.out_features)) ** 0.5
        assert layer.weight.abs().max().item() == pytest.approx(bound, rel=0.02)
        assert layer.bias.abs().max() < 1e-8


@pytest.mark.parametrize("stacked", [True, False])
def test_each_fold_gets_the_updates_of_its_own_bags_alone(stacked, monkeypatch, tmp_path):
    monkeypatch.setattr(optimizers, "MI_NET_DECAY_STEPS", 10)  # so that a short run shows it
    training = {
        "optim": "mi_net_sgd",
        "weight_init": "glorot",
        "lr_scheduler_type": "constant",
        "per_device_train_batch_size": 1,
        "num_train_epochs": 2,
        "weight_decay": 0.2,
    }
    recipe, bags = recipe_of(training, pooling="mean", dropout=0), easy(9)
    config, settings = build_config(recipe, bags), recipe.training
    masks = np.arange(9) % 3 != np.arange(2)[:, None]
    untrained = fit(config, bags, settings.model_copy(update={"learning_rate": 0.0}), masks)
    trained = fit(config, bags, settings, masks, stacked)
    order = [step[0][0] for epoch in Steps(bags, settings, 1).plan(2, None) for step in epoch]
    for start, found, mask in zip(untrained, trained, masks, strict=True):
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, nesterov=True)
        for step, row in enumerate(row for row in order if mask[row]):
            optimizer.param_groups[0]["lr"] = 0.03 / (1 + step / 10)
            optimizer.zero_grad()
            loss = model(torch.tensor(bags.instances[row]), labels=torch.tensor([row % 2])).loss
            l2 = sum(p.square().sum() for p in model.parameters() if p.dim() == 2)
            (loss + 0.1 * l2).backward()
            optimizer.step()
        torch.testing.assert_close(found.state_dict(), model.state_dict())
    trained[0].save_pretrained(tmp_path)  # safetensors refuses transposed weights.
