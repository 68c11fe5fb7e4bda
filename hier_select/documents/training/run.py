"""`train`: from a recipe to a finished model folder."""

import logging
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from huggingface_hub import create_repo, upload_folder

from ...config.recipe import RecipeSource, read_sections
from ...config.training import Arguments, Recipe, build_arguments, training_values
from ...errors import InputError, listing, memory_errors
from ...hub.folders import locked, save_model
from ...io.atomic import remove_folder
from ..data.source import Source
from . import neural
from .checkpoints import SELECTOR_STAGE, starting_point
from .factory import build_model
from .ranks import on_main_rank
from .report import Fitted, report
from .splits import Splits, read_splits

logger = logging.getLogger(__name__)

SCRATCH = ".rows"  # in the output folder, so that the next run clears what a killed one left
MEMORY_ADVICE = "Lower training.per_device_train_batch_size, or data.max_train_samples."


def splits_of(recipe: Recipe, dataset: Any, seed: int, scratch: Path) -> Splits:
    source = Source.for_training(recipe.data, dataset, with_gold=recipe.model.rationale_loss > 0)
    return read_splits(source, recipe.data, seed, scratch)


def fit(
    recipe: Recipe,
    splits: Any,
    arguments: Arguments,
    scratch: Path,
    start: Path | None = None,
    callbacks: Sequence[Any] = (),
) -> Fitted:
    """Every rank calls it, and only the main rank has the `splits`."""

    def prepare() -> neural.Prepared:
        prepared = neural.prepare(recipe, splits, arguments, start, scratch)
        sizes = listing(f"{len(rows):,} {name}" for name, rows in prepared.sets.items())
        logger.info("Task: %s. Rows: %s.", splits.task_class.name, sizes)
        return prepared

    return neural.fit(recipe, on_main_rank(arguments, prepare), callbacks)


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
    parsed = Recipe.parse(read_sections(recipe))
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
        recipe: As for `train`. Its `training` section is not used.
        dataset: As for `train`.

    Example:
        recipe = {"model": {"encoder": "gru"}}
        _, tokenizer = hier_select.new_model(recipe, frame)
        trainer = Trainer(model_init=lambda: hier_select.new_model(recipe, frame)[0], ...)
    """
    parsed = Recipe.parse(read_sections(recipe))
    if parsed.model.reader:
        raise InputError("A cascade trains in two stages, so use hier_select.train for it.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        splits = splits_of(parsed, dataset, 0, Path(scratch))
        built = build_model(parsed, splits.task(), splits.train)
    return built.model, built.tokenizer
