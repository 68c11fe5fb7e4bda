"""`train` turns a recipe into a finished model folder, and `new_model` into an untrained model."""

import logging
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import create_branch, create_repo, upload_folder

from ..data.columns import as_names
from ..data.rows import has_column
from ..data.source import Source
from ..data.splits import Splits, read_splits
from ..evaluation.library_metrics import check_metrics
from ..evaluation.report import Fitted, report
from ..linear.training import untrained
from ..model import Model
from ..recipe import Recipe, RecipeSource, RunSettings, read_sections
from ..storage.config import DocumentConfig
from ..storage.folders import (
    SELECTOR_STAGE,
    checkpoint_to_resume,
    locked,
    remove_checkpoints,
    save_model,
)
from ..utils.atomic import remove_folder
from ..utils.errors import InputError, memory_errors
from ..utils.processes import on_main_rank, world_size
from .specs import FitOptions, choose_spec, fit
from .starting_points import starting_point

if TYPE_CHECKING:
    from ..neural.modeling import HierSelectForSequenceClassification
    from ..neural.tokenizer import HierSelectTokenizer

logger = logging.getLogger(__name__)

SCRATCH = ".rows"  # It is in the output folder, so the next run removes what a killed run left.
MEMORY_ADVICE = "Lower training.per_device_train_batch_size, or data.max_train_samples."
FEW_ROWS = 2000  # With more, a pretrained encoder adds less to the n-grams.
FEW_ROWS_A_LABEL = 20
_ENGLISH_ENCODER = "intfloat/e5-small-v2"


def _has_evidence(source: Source, recipe: Recipe) -> bool:
    """Whether the rows come from an annotation tool or from `label`, whose spans need no key."""
    data = recipe.data
    names = [*as_names(data.path or []), *as_names(data.corrections or [])]
    files = [Path(name) for name in names if name.lower().endswith(".jsonl")]
    return source.has_marked_spans() or any(
        all(has_column(file, key, data.encoding) for key in ("model_labelled", "rationales"))
        for file in files
    )


def splits_of(recipe: Recipe, dataset: Any, seed: int, scratch: Path) -> Splits:
    """Read the recipe's rows, or those of `dataset`, which may be a `Source` already."""
    source = dataset
    if not isinstance(dataset, Source):
        source = Source.for_training(recipe.data, dataset, with_gold=recipe.uses_gold)
        if not recipe.uses_gold and _has_evidence(source, recipe):
            recipe.data.model_fields_set.add("rationale_column")
            source.columns.rationale = recipe.data.rationale_column if recipe.uses_gold else None
    splits = read_splits(source, recipe.data, seed, scratch)
    named = recipe.model.rationale_loss or "rationale_column" in recipe.data.model_fields_set
    if recipe.uses_gold and named and not any(row.gold for row in splits.train):
        problem = f"No training row has gold spans in the column {recipe.data.rationale_column!r}"
        if recipe.model.rationale_loss:
            raise InputError(f"{problem}, and model.rationale_loss needs gold spans.")
        logger.warning("%s, so the labels alone teach.", problem)
    return splits


def _helpful_keys(recipe: Recipe, config: DocumentConfig, rows: int) -> str:
    if config.encoder != "ngrams":
        return "--model.encoder ngrams"
    if config.query_column:
        return "a pretrained cross-encoder in model.reader"
    has_one_class = config.task_class.has_classes and not config.task_class.several_labels
    if has_one_class and rows < FEW_ROWS_A_LABEL * len(config.id2label):
        return "the labels' names in data.labels, and any unlabelled rows that you have"
    if recipe.data.language_code != "en":
        return "a pretrained encoder for your language in model.sentence_embeddings"
    if config.per_label:  # A reader would give all labels one rationale.
        return f"--model.sentence_embeddings {_ENGLISH_ENCODER} --model.shortlist 5"
    return f"--model.reader {_ENGLISH_ENCODER} --model.freeze_encoder --model.sentence_pooling.k 5"


def _advise(recipe: Recipe, config: DocumentConfig, rows: int) -> None:
    """Say which key would probably help a model that had few rows and nothing pretrained."""
    has_help = config.has_pretrained_layers or recipe.data.labels or recipe.model.init_from
    if rows < FEW_ROWS and not has_help:
        logger.info(
            "%s training rows are few. The model would probably be more accurate with %s.",
            f"{rows:,}",
            _helpful_keys(recipe, config, rows),
        )


def _push(settings: RunSettings, folder: Path, files: list[str]) -> None:
    name, token = settings.hub_model_id or folder.absolute().name, settings.hub_token
    repository = create_repo(name, token=token, private=settings.hub_private_repo, exist_ok=True)
    if (branch := settings.hub_revision) and not branch.startswith("refs/pr/"):
        create_branch(repository.repo_id, branch=branch, token=token, exist_ok=True)
    upload_folder(
        repo_id=repository.repo_id,
        folder_path=folder,
        allow_patterns=files,
        token=token,
        revision=settings.hub_revision,
    )


def _finish(trained: Fitted, splits: Splits, recipe: Recipe, seconds: float) -> dict[str, Any]:
    """Score and save the model, and return the figures."""
    settings = recipe.run
    folder = Path(settings.output_dir)
    # The fit may have changed its own copy of this model.
    parent = Model.load(name, settings.device_name) if (name := recipe.model.init_from) else None
    figures, tables = report(trained, splits.train, splits.held_out, settings.metrics, parent)
    if model_labelled := (splits.field_rows or splits.train).model_labelled:
        figures["train_model_labelled_rows"] = model_labelled
    is_perfect = figures.get(f"validation_{trained.model.task.main_metric}") == 1
    if splits.has_labels and not is_perfect:
        _advise(recipe, trained.model.config, len(splits.train))
    tables |= {key: value for key, value in trained.metrics.items() if isinstance(value, dict)}
    own = {key: value for key, value in trained.metrics.items() if key not in tables}
    metrics = {**figures, **own, "train_seconds": seconds}
    # In its numpy form, a fine-tuned reader's model loads without torch too.
    model = trained.model.in_numpy() if trained.model.config.encoder == "ngrams" else trained.model
    files = save_model(folder, model, trained.recipe, metrics | tables)
    if not recipe.needs_trainer:
        remove_checkpoints(folder)  # They are from a run that this one replaces.
    elif (folder / SELECTOR_STAGE).exists():
        remove_folder(folder / SELECTOR_STAGE)
    if settings.push_to_hub:
        _push(settings, folder, files)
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
    spec = choose_spec(Recipe.parse(read_sections(recipe)))
    parsed = spec.recipe
    if parsed.needs_trainer or world_size() > 1:
        from .neural.arguments import build_arguments, training_values

        build_arguments(training_values(parsed.training))  # It checks the keys and joins the ranks.
    settings = parsed.run
    check_metrics(settings.metrics)
    folder = Path(settings.output_dir)
    scratch = folder / SCRATCH
    splits: Any = None
    with ExitStack() as stack, memory_errors(MEMORY_ADVICE):

        def open_run() -> Path | None:
            nonlocal splits
            stack.enter_context(locked(folder))
            checkpoint = checkpoint_to_resume(settings)
            scratch.mkdir(0o700, exist_ok=True)  # It holds the training rows.
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            splits = splits_of(parsed, dataset, settings.seed, scratch)
            return checkpoint

        options = FitOptions(
            scratch=scratch, checkpoint=on_main_rank(open_run), callbacks=callbacks
        )
        trained = fit(spec, splits, options=options)
        seconds = time.perf_counter() - began
        return on_main_rank(lambda: _finish(trained, splits, parsed, seconds))


def new_model(
    recipe: RecipeSource = None, dataset: Any = None
) -> tuple["HierSelectForSequenceClassification", "HierSelectTokenizer"]:
    """Return an untrained model and its tokenizer, for the stock `Trainer` or a loop of your own.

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
    from ..neural.ngram_conversion import to_torch
    from .neural.factory import build_model

    parsed = choose_spec(Recipe.parse(read_sections(recipe) | {"training": {}})).recipe
    is_ngrams = parsed.model.encoder == "ngrams"
    if parsed.model.reader:
        raise InputError("A model with a reader trains in two stages. Use hier_select.train.")
    if parsed.data.labels or parsed.data.fields:
        raise InputError("A solver fits data.labels and data.fields. Use hier_select.train.")
    if is_ngrams and parsed.data.query_column:
        raise InputError("A solver fits n-grams for questions. Use hier_select.train, or gru.")
    if is_ngrams and parsed.model.init_from:
        raise InputError("To train a saved n-gram model further, load it with from_pretrained.")
    with tempfile.TemporaryDirectory() as scratch:
        splits = splits_of(parsed, dataset, 0, Path(scratch))
        task, rows = splits.task(), splits.train
        if is_ngrams:
            return to_torch(untrained(parsed, task, rows, starting_point(parsed, rows, None)))
        parent = Model.load(name, "cpu") if (name := parsed.model.init_from) else None
        built = build_model(parsed, task, rows, parent)
    return built.model, built.tokenizer
