"""`train`: from a recipe to a finished model folder."""

import logging
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import create_repo, upload_folder

from ...config.encoder_choice import uses_gold
from ...config.recipe import RecipeSource, read_sections
from ...config.training import Arguments, Recipe, build_arguments, training_values
from ...errors import InputError, memory_errors
from ...hub.folders import locked, save_model
from ...io.atomic import remove_folder
from ..data.source import Source
from . import linear, neural, solving
from .checkpoints import SELECTOR_STAGE, remove_checkpoints, starting_point
from .factory import build_model, with_encoder
from .ranks import on_main_rank
from .report import Fitted, report
from .splits import Splits, read_splits

logger = logging.getLogger(__name__)

SCRATCH = ".rows"  # in the output folder, so that the next run clears what a killed one left
MEMORY_ADVICE = "Lower training.per_device_train_batch_size, or data.max_train_samples."


def splits_of(recipe: Recipe, dataset: Any, seed: int, scratch: Path) -> Splits:
    source = Source.for_training(recipe.data, dataset, with_gold=uses_gold(recipe))
    splits = read_splits(source, recipe.data, seed, scratch)
    named = recipe.model.rationale_loss or "rationale_column" in recipe.data.model_fields_set
    if uses_gold(recipe) and named and not any(row.gold for row in splits.train):
        problem = f"No training row has gold spans in the column {recipe.data.rationale_column!r}"
        if recipe.model.rationale_loss:
            raise InputError(f"{problem}, and model.rationale_loss needs gold spans.")
        logger.warning("%s, so the labels alone teach.", problem)
    return splits


def fit(
    recipe: Recipe,
    splits: Any,
    arguments: Arguments,
    scratch: Path,
    start: Path | None = None,
    callbacks: Sequence[Any] = (),
) -> Fitted:
    """Every rank calls it. Only the main rank has the `splits`, and only its result counts."""
    if recipe.model.encoder != "ngrams" or recipe.model.reader:
        prepare = partial(neural.prepare, recipe, splits, arguments, start, scratch)
        return neural.fit(recipe, on_main_rank(arguments, prepare), callbacks)
    if start:
        raise InputError(f"{start} is a neural model's checkpoint, and this run is of n-grams.")

    def solve() -> Fitted:
        fitted = solving.fit(recipe, splits, arguments)
        remove_checkpoints(Path(str(arguments.output_dir)))  # of a run that this one replaces
        return fitted

    return on_main_rank(arguments, solve)


def _push(arguments: Arguments, folder: Path, files: list[str]) -> None:
    name = arguments.hub_model_id or folder.absolute().name
    token = arguments.hub_token
    repository = create_repo(name, token=token, private=arguments.hub_private_repo, exist_ok=True)
    upload_folder(
        repo_id=repository.repo_id,
        folder_path=folder,
        allow_patterns=files,
        token=token,
        revision=arguments.hub_revision,
    )


def _finish(fitted: Fitted, splits: Splits, arguments: Arguments, seconds: float) -> dict[str, Any]:
    """Scores and saves the model, and returns the figures."""
    folder = Path(str(arguments.output_dir))
    figures, tables = report(fitted, splits.train, splits.held_out)
    metrics = {**figures, **fitted.facts, "train_seconds": seconds}
    files = save_model(folder, fitted.model, fitted.tokenizer, fitted.recipe, metrics | tables)
    if (folder / SELECTOR_STAGE).exists():
        remove_folder(folder / SELECTOR_STAGE)
    if arguments.push_to_hub:
        _push(arguments, folder, files)
    return {"output_dir": str(folder), **metrics}


def train(
    recipe: RecipeSource = None, dataset: Any = None, *, callbacks: Sequence[Any] = ()
) -> dict[str, Any]:
    """Trains a document model, saves it in `training.output_dir`, and returns its metrics.

    Args:
        recipe: A YAML file, or a dict with the sections `data`, `model` and `training`.
        dataset: Stands in for `data.path`: a path, a DataFrame, a list of dicts, a `Dataset`,
            or a `DatasetDict` or dict of these by split.
        callbacks: `transformers.TrainerCallback` objects, for a neural encoder's training.

    Example:
        metrics = hier_select.train({"training": {"output_dir": "out/reviews"}}, frame)
    """
    began = time.perf_counter()
    parsed = with_encoder(Recipe.parse(read_sections(recipe)), bool(callbacks))
    # Building arguments joins the ranks; the defaults that depend on the data come after it.
    arguments = build_arguments(training_values(parsed.training))
    folder = Path(str(arguments.output_dir))
    scratch = folder / SCRATCH
    splits: Any = None
    with ExitStack() as stack, memory_errors(MEMORY_ADVICE):

        def open_run() -> Path | None:
            nonlocal splits
            stack.enter_context(locked(folder))
            start = starting_point(arguments)
            scratch.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            splits = splits_of(parsed, dataset, arguments.seed, scratch)
            return start

        start = on_main_rank(arguments, open_run)
        fitted = fit(parsed, splits, arguments, scratch, start, callbacks)
        seconds = time.perf_counter() - began
        return on_main_rank(arguments, lambda: _finish(fitted, splits, arguments, seconds))


def new_model(recipe: RecipeSource = None, dataset: Any = None) -> tuple[Any, Any]:
    """An untrained model and its tokenizer, for the stock `Trainer` or a loop of your own.

    The labels and the vocabulary come from the training rows. The weights come from torch's
    random state, which `Trainer` seeds before it calls `model_init`.

    Args:
        recipe: As for `train`. Its `training` section only helps `auto` to choose.
        dataset: As for `train`.

    Example:
        recipe = {"model": {"encoder": "gru"}}
        _, tokenizer = hier_select.new_model(recipe, frame)
        trainer = Trainer(model_init=lambda: hier_select.new_model(recipe, frame)[0], ...)
    """
    parsed = with_encoder(Recipe.parse(read_sections(recipe)))
    if parsed.model.reader:
        raise InputError("A cascade trains in two stages, so use hier_select.train for it.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        splits = splits_of(parsed, dataset, 0, Path(scratch))
        build = linear.untrained if parsed.model.encoder == "ngrams" else build_model
        built = build(parsed, splits.task(), splits.train)
    return built.model, built.tokenizer
