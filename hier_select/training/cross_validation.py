"""`cross_validate` scores a recipe on folds of its training rows, and finds doubtful labels."""

import heapq
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm.auto import tqdm

from ..data.columns import as_names
from ..data.corpus import Corpus
from ..data.folds import assign_folds, repeat_seed
from ..data.splits import Splits
from ..data.tasks import Task
from ..data.training_rows import Overlap
from ..evaluation.library_metrics import check_metrics, with_library_metrics
from ..evaluation.model_labels import agreement_name, as_agreement
from ..evaluation.report import Baselines, HeldOut, known_cells
from ..model import Model
from ..output.held_out_pages import write_doubts
from ..output.page.page import MAX_DOCUMENTS
from ..output.records import Record
from ..output.writers import FilePath, choose_format, open_writer
from ..recipe import Recipe, RecipeSource, read_sections
from ..runtime.decisions import NEVER
from ..runtime.examples import Example, example_batches
from ..storage.config import DocumentConfig
from ..utils.atomic import refuse_same_file
from ..utils.errors import InputError, memory_errors
from ..utils.processes import world_size
from .label_names import task_of
from .specs import FitOptions, Spec, choose_spec, fit
from .train import MEMORY_ADVICE, splits_of

if TYPE_CHECKING:
    from ..evaluation.fields import Found
    from ..runtime.fields.reader import FieldReader

logger = logging.getLogger(__name__)

_FOR_A_FOLD = {"disable_tqdm": True, "push_to_hub": False, "resume_from_checkpoint": None}


@contextmanager
def _without_logs() -> Iterator[None]:
    """Hide warnings, which each fold would otherwise repeat."""
    package = logging.getLogger("hier_select")
    level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)


def _fit_fold(spec: Spec, splits: Splits, task: Task, held: np.ndarray) -> tuple[Model, np.ndarray]:
    """Return a model of the other rows' labels, and the held-out rows' logits for `task`."""
    others = {"test": splits.train.take(np.flatnonzero(held))}
    train = splits.train.take(np.flatnonzero(~held))
    fold = replace(splits, train=train, held_out=others, field_rows=None, field_held_out={})
    with tempfile.TemporaryDirectory() as folder, _without_logs():
        training = {**spec.recipe.training, **_FOR_A_FOLD, "output_dir": folder}
        data = spec.recipe.data.model_copy(update={"fields": None})
        spec = replace(spec, recipe=replace(spec.recipe, data=data, training=training))
        trained = fit(spec, fold, options=FitOptions(scratch=Path(folder)))
    own, found = trained.model.config.labels, trained.held_out["test"].logits
    if own.several_labels:  # Each fold chose its own thresholds, so this moves them all to 0.
        found = found - own.logit_thresholds
    logits = np.full((len(found), len(task.values)), NEVER)
    logits[:, [task.numbering[name] for name in own.names]] = found
    return trained.model, logits


def _label_doubt(record: Record, task: Task) -> float:
    """How strongly a held-out record disagrees with its row's label.

    It is the probability that the label is wrong, and with several labels the largest such
    probability. In regression it is the absolute error.
    """
    example, probabilities = record.example, record["probabilities"]
    if not task.has_classes:
        return abs(record["label"] - example.label)
    if not task.several_labels:
        return sum(value for name, value in probabilities.items() if name != str(example.label))
    given, known = set(map(str, example.label)), example.known(task.values)
    doubts = (abs((name in given) - value) for name, value in probabilities.items())
    return max(
        (doubt for doubt, is_known in zip(doubts, known, strict=True) if is_known), default=0
    )


def _add_missing_labels(record: Record, task: Task) -> None:
    """Give a record the labels that its fold had no row of, so that all have the same keys."""
    if not task.has_classes or list(record["probabilities"]) == task.names:
        return
    record["probabilities"] = {name: record["probabilities"].get(name, 0.0) for name in task.names}
    by_label = record.get("label_rationales", {}).values()
    for entries in (record["rationale"], record.get("unselected", ()), *by_label):
        for entry in entries:
            if entry["logits"]:
                entry["logits"] = {name: entry["logits"].get(name, NEVER) for name in task.names}


def _keep(record: Record, **cells: object) -> None:
    """Add keys that every format writes, as it does the columns of `predict --keep`."""
    record.update(cells)
    record.example = record.example._replace(kept=cells)


@dataclass
class _HeldOutRecords:
    """The folds' records, for a file and for a page. Writers take it in place of a model."""

    for_file: bool
    for_page: bool
    config: DocumentConfig = field(init=False)
    fields: "FieldReader | None" = None
    by_place: dict[int, Record] = field(default_factory=dict)  # By their place in the data.
    # A heap of the most doubtful records, which list all of their sentences.
    doubtful: list[tuple[float, int, Record, Task]] = field(default_factory=list)

    def add_fold(self, fold: int, model: Model, rows: Corpus, task: Task) -> None:
        model.config.fields = None  # Any that it inherited were not held out.
        self.config = copy(model.config)
        self.config.set_label_values(task.values)
        self.config.thresholds = self.config.training_rows = None
        self.config.name_or_path = "cross-validation"
        thresholds = dict(zip(model.task.names, model.task.thresholds or (), strict=False))
        own = replace(task, thresholds=[thresholds.get(name, 0.5) for name in task.names])
        places = iter(rows.places)
        for batch in example_batches(rows):
            for record in model.batch_records(batch, self.for_page):
                _add_missing_labels(record, task)
                place, doubt = next(places), _label_doubt(record, task)
                _keep(record, input_label=record.example.label, label_doubt=doubt, fold=fold)
                if self.for_page:
                    push = (
                        heapq.heappush if len(self.doubtful) < MAX_DOCUMENTS else heapq.heappushpop
                    )
                    push(self.doubtful, (doubt, -place, record, own if thresholds else task))
                if self.for_file:
                    self.by_place[place] = copy(record)
                    self.by_place[place].pop("unselected", None)

    def add_values(
        self, blank: Model, examples: list[Example], places: list[int], found: "Sequence[Found]"
    ) -> None:
        """Add each row's held-out values. `blank` makes the records of rows without a label."""
        labelled = next(iter(self.by_place.values()), None)
        if labelled is None:
            self.config = blank.config
        for place, example, values in zip(places, examples, found, strict=True):
            if place not in self.by_place:
                (record,) = blank.batch_records([example], False)
                if labelled:
                    record["probabilities"] = dict.fromkeys(labelled["probabilities"])
                    record |= {"label_rationales": {}} if "label_rationales" in labelled else {}
                    _keep(record, input_label=None, label_doubt=None, fold=None)
                self.by_place[place] = record
            self.by_place[place]["fields"] = values


def _label_figures(
    spec: Spec, splits: Splits, records: _HeldOutRecords | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the labels' mean figures over the repeats, and the first repeat's tables."""
    recipe, settings, rows = spec.recipe, spec.recipe.run, splits.train
    task = task_of(recipe, splits) if recipe.data.labels else splits.task()
    if not len(rows):
        raise InputError("Cross-validation needs labelled rows, and no row has a label.")
    if name := recipe.model.init_from:
        overlap = Overlap(Model.load(name, "cpu").config)
        overlap.add(rows)
        if warning := overlap.warning("The model in model.init_from"):
            logger.warning(warning)
    targets, groups = task.encode(rows.labels, rows.ids), rows.fold_groups(settings.folds)
    weights = task.class_weights(recipe.model.class_weights, targets)
    baselines = Baselines(task, rows, {}, weights, recipe.data.ignore)
    repeats, total = [], settings.folds * settings.repeats
    with tqdm(desc="Folds", total=total, disable=settings.disable_tqdm or None) as bar:
        for repeat in range(settings.repeats):
            seed = repeat_seed(settings.seed, repeat)
            folds = assign_folds(rows.labels, groups.tolist(), settings.folds, seed)
            logits = np.zeros((len(rows), len(task.values)))
            for fold in np.unique(folds).tolist():
                model, logits[folds == fold] = _fit_fold(spec, splits, task, folds == fold)
                if records and not repeat:
                    with _without_logs():
                        records.add_fold(
                            fold, model, rows.take(np.flatnonzero(folds == fold)), task
                        )
                bar.update()
            repeats.append(HeldOut(logits, targets, folds).only(known_cells(task, rows)))
    figures = []
    for held_out in repeats:
        scored = held_out.logits, held_out.targets
        own = task.metrics(*scored) | baselines.figures("held-out", held_out, rows.model_labelled)
        figures.append(with_library_metrics(own, settings.metrics, task, *scored))
    means = {name: np.mean([found[name] for found in figures], 0).tolist() for name in figures[0]}
    return means, task.tables(repeats[0].logits, repeats[0].targets)


def _field_figures(
    recipe: Recipe, splits: Splits, records: _HeldOutRecords | None
) -> dict[str, Any]:
    """Return the fields' figures, from the folds that their fit makes anyway."""
    from ..evaluation.fields import FieldResults  # They import the libraries that read values.
    from .fields import fit_rows, without_labels

    assert splits.field_rows is not None
    examples = list(splits.field_rows)
    fitted = fit_rows(recipe, examples)
    if records and records.for_file:
        records.fields = fitted.reader
        blank = without_labels(recipe, replace(splits, train=splits.train.take([])))
        records.add_values(blank, examples, splits.field_rows.places, fitted.held_out)
    results = FieldResults.of(fitted.reader, [row.cells for row in examples], fitted.held_out)
    return results.metrics() if results.known.any() or not splits.has_labels else {}


def _write_page(
    path: FilePath, records: _HeldOutRecords, figures: dict[str, Any], rows: Corpus
) -> None:
    metric = records.config.labels.main_metric
    notice = (
        "Each row was answered by a model that never saw it. The rows whose label is likeliest to "
        f"be wrong come first. Over all {len(rows):,} rows, "
        f"{agreement_name(metric) if rows.model_labelled else metric} is {figures[metric]:.3f}. "
        "Correct the labels, download the corrections, and train again with data.corrections."
    )
    ranked = [(record, task) for _, _, record, task in sorted(records.doubtful, reverse=True)]
    write_doubts(path, records, ranked, len(rows), notice)


def cross_validate(
    recipe: RecipeSource = None,
    dataset: object = None,
    *,
    output: FilePath | None = None,
    format: str | None = None,
    html: FilePath | None = None,
) -> dict[str, Any]:
    """Train a recipe on each fold of the training rows, and score the rows held out.

    No model is saved. Validation and test splits are not used.

    Args:
        recipe: As for `train`. `training.folds` is 5 and `training.repeats` is 1 by default.
        dataset: As for `train`.
        output: A file for each row's record, from the fold that held it out in the first repeat.
            It also has the row's own `input_label`, the `label_doubt` and the `fold`.
        format: The name of an output format, in place of the file's ending.
        html: A file for the review page, which starts with the likeliest wrong labels.

    Example:
        result = hier_select.cross_validate({"data": {"group_column": "author"}}, frame)
        print(result["accuracy"], result["accuracy_se"], result["svm_accuracy"])
    """
    spec = choose_spec(Recipe.parse(read_sections(recipe)))
    data, settings = spec.recipe.data, spec.recipe.run
    check_metrics(settings.metrics)
    if world_size() > 1:
        raise InputError("Cross-validation runs in one process. Start it without a launcher.")
    if data.labels and spec.recipe.model.init_from:
        raise InputError("To measure added labels, train the model and use evaluate.")
    if format and not output:
        raise InputError("format is that of output. Name a file for it.")
    kind = choose_format(output, format)
    if kind.needs_unselected:
        raise InputError("output takes jsonl, csv, xlsx, parquet or text. For the page, use html.")
    for source in (recipe, dataset, *as_names(data.path or []), *as_names(data.corrections or [])):
        refuse_same_file(source, output, html)
    records = _HeldOutRecords(bool(output), bool(html)) if output or html else None
    with tempfile.TemporaryDirectory() as scratch, memory_errors(MEMORY_ADVICE):
        splits = splits_of(spec.recipe, dataset, settings.seed, Path(scratch))
        if html and not splits.has_labels:
            raise InputError("html shows doubtful labels, and there are only fields. Use output.")
        figures, tables = _label_figures(spec, splits, records) if splits.has_labels else ({}, {})
        rows = splits.train if splits.has_labels or not splits.field_rows else splits.field_rows
        figures["rows"] = len(rows)
        if splits.has_labels:
            figures |= {"folds": settings.folds, "repeats": settings.repeats}
        if data.fields:
            figures |= _field_figures(spec.recipe, splits, records)
    if records and output:
        with open_writer(kind, output, records) as writer:
            writer.write([records.by_place[place] for place in sorted(records.by_place)])
    if records and html:
        _write_page(html, records, figures, rows)
    return as_agreement(figures | tables, rows.model_labelled)
