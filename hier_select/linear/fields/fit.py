"""Fits a `FieldReader` to any number of filled rows, including none."""

import logging
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ...data.folds import merge_groups
from ...runtime.errors import listing
from ...runtime.examples import Example
from ...runtime.fields.base import FieldType, Value
from ...runtime.fields.cells import column_order, read_column, type_of, typed_column
from ...runtime.fields.dates import is_ambiguous
from ...runtime.fields.features import Candidates, Passage, candidates_of
from ...runtime.fields.language import day_comes_first
from ...runtime.fields.reader import FieldReader, FieldScorer, FieldValue, field_value
from ...runtime.fields.spec import FieldSpec
from ...runtime.ragged import split
from ...runtime.text.options import TextOptions
from .prior import prior_weights
from .solver import Bag, Problem
from .teacher import Teacher, teacher_logits

logger = logging.getLogger(__name__)

ENOUGH_ROWS = 10  # With this many filled rows, a field needs no teacher.
# The teacher stops when it has found this many rows with a value, so a rare field gets more rows.
ENOUGH_TAUGHT_VALUES = 30
MOST_TAUGHT_ROWS = 100
TAUGHT_WEIGHT = 0.3  # of a row that the teacher read, beside a filled one
_SMALLEST_WEIGHT = 1e-4
# What one fit leaves for the next, such as each document's candidates. Any dict will do.
FitCache = MutableMapping[object, object]


class MissingValue(NamedTuple):
    """A typed value that is not among its document's candidates."""

    id: int | str
    field: str
    value: str


class FittedFields(NamedTuple):
    """What `fit_fields` returns: the reader, its held-out values, and the cells it missed."""

    reader: FieldReader
    # For each row, the fields that it has a cell for, as read by the fold that held it out.
    held_out: list[dict[str, list[FieldValue]]]
    missing: list[MissingValue]


class _Documents:
    """The rows' passages and candidates, each computed when first needed."""

    def __init__(self, rows: Sequence[Example], options: TextOptions, cache: FitCache) -> None:
        self.rows, self.options, self.cache = rows, options, cache

    def passage(self, row: int) -> Passage:
        document = self.rows[row].document
        key = document.key, self.options
        if not isinstance(passage := self.cache.get(key), Passage):
            passage = self.cache[key] = Passage(document, self.options)
        return passage

    def candidates(self, row: int, spec: FieldSpec, kind: FieldType) -> Candidates:
        key = self.passage(row), spec, kind
        if not isinstance(found := self.cache.get(key), Candidates):
            found = self.cache[key] = candidates_of(key[0], spec, kind)
        return found


def _order_in_documents(
    spec: FieldSpec, documents: _Documents, rows: list[int], cells: list[list[Value]]
) -> bool | None:
    """The order of day and month under which more cells are found in their documents."""
    votes = 0
    for row, cell in zip(rows, cells, strict=True):
        passage = documents.passage(row)
        if cell and is_ambiguous(passage.readable.text):
            for order, vote in ((True, 1), (False, -1)):
                mentions = passage.mentions(type_of(spec, documents.options.language, order))
                votes += vote * any(mention.value in cell for mention in mentions)
    return votes > 0 if votes else None


def _bag(
    candidates: Candidates, cell: list[Value], kind: FieldType, several: bool
) -> tuple[Bag, list[Value]]:
    """A filled row's bag, and the cell's values that no candidate has."""
    mentions, targets = candidates.mentions, np.zeros(len(set(candidates.values.tolist())))
    missing = []
    for value in cell:
        own = [number for number, m in enumerate(mentions) if kind.matches(value, m.value)]
        targets[candidates.values[own]] = 1
        missing += [] if own else [value]
    if not several:
        targets /= max(1, targets.sum())
    # A row whose values cannot be found does not show that the candidates' places are wrong.
    return Bag(candidates, targets, float(not cell or len(missing) < len(cell))), missing


def _folds(documents: _Documents, count: int) -> np.ndarray:
    """Each row's fold. A group stays together, and so do copies of a document."""
    if not (rows := documents.rows):
        return np.zeros(0, int)
    groups = merge_groups([row.group for row in rows], [hash(row.document.text) for row in rows])
    filled = np.array([bool(row.cells) for row in rows], bool)
    # Groups are dealt in turn, those with filled rows first, so that each fold gets its share.
    order = dict.fromkeys([*groups[filled].tolist(), *groups.tolist()])
    places = {group: place for place, group in enumerate(order)}
    return np.array([places[group] % count for group in groups.tolist()], int)


def _fit_scorer(
    start: FieldScorer, bags: list[Bag], folds: np.ndarray
) -> tuple[FieldScorer, list[np.ndarray]]:
    """The calibrated scorer, and held-out logits. Only the first bags have folds."""
    problem = Problem(bags, start.spec.several)
    folds = np.pad(folds, (0, len(bags) - len(folds)), constant_values=-1)
    held_out = np.zeros(len(problem.values))
    for fold in np.unique(folds[folds >= 0]):
        own = np.repeat(folds == fold, problem.lengths)
        held_out[own] = problem.logits(*problem.fit(start.general, folds != fold))[own]
    general, weights = problem.fit(start.general, np.ones(len(bags), bool))
    is_taught = np.repeat(folds < 0, problem.lengths)
    held_out[is_taught] = problem.logits(general, weights)[is_taught]
    slope, shift = problem.calibrate(held_out, np.where(folds < 0, problem.weights, 1))
    used = np.abs(weights) > _SMALLEST_WEIGHT
    scorer = replace(start, general=general, keys=problem.keys[used], weights=weights[used])
    return replace(scorer, slope=slope, shift=shift), split(held_out, problem.lengths)


def _starting_scorer(
    spec: FieldSpec,
    documents: _Documents,
    typed: dict[int, Sequence[str]],
    cells: list[list[Value]],
) -> FieldScorer:
    """The prior, with the order of day and month that the documents' numeric dates have."""
    day_first = None
    if spec.type == "date":
        orders = [
            _order_in_documents(spec, documents, list(typed), cells),
            day_comes_first(documents.options.language),
            column_order(spec, typed.values()),
        ]
        day_first = next((order for order in orders if order is not None), None)
    keys, weights = np.zeros(0, np.uint32), np.zeros(0, np.float32)
    return FieldScorer(
        spec, prior_weights(spec), keys, weights, day_first=day_first, rows=len(typed)
    )


def _taught_bags(
    start: FieldScorer, kind: FieldType, documents: _Documents, rows: list[int], teacher: Teacher
) -> list[Bag]:
    """Bags whose targets are the teacher's. They count for less as filled rows come in."""
    spec, bags, with_value = start.spec, [], 0
    weight = TAUGHT_WEIGHT if start.rows else 1.0
    for row in tqdm(rows, f"Reading for {spec.name}", unit=" rows", leave=False, disable=None):
        candidates, passage = documents.candidates(row, spec, kind), documents.passage(row)
        key = "taught", passage, spec, kind
        if not isinstance(logits := documents.cache.get(key), np.ndarray):
            logits = documents.cache[key] = teacher_logits(teacher, start, passage, candidates)
        # Sharper targets teach better, and the teacher's own doubt then calibrates the scores.
        sharp, soft = (start.probabilities(candidates, factor * logits) for factor in (2, 1))
        bags.append(Bag(candidates, sharp, weight, soft))
        with_value += sharp.max(initial=0) > 0.5
        if with_value == ENOUGH_TAUGHT_VALUES:
            break
    return bags


def _fit_field(
    spec: FieldSpec,
    documents: _Documents,
    folds: np.ndarray,
    load_teacher: Callable[[], Teacher | None] | None,
    result: FittedFields,
) -> FieldScorer:
    """Fit one field, and add its held-out values and its missing ones to `result`."""
    language, examples = documents.options.language, documents.rows
    typed = typed_column(spec.name, [example.cells for example in examples])
    cells = read_column(spec, list(typed.values()), language)
    scorer = _starting_scorer(spec, documents, typed, cells)
    kind, bags = type_of(spec, language, scorer.day_first), []
    for row, cell in zip(typed, cells, strict=True):
        bag, missing = _bag(documents.candidates(row, spec, kind), cell, kind, spec.several)
        bags.append(bag)
        result.missing.extend(MissingValue(examples[row].id, spec.name, v.text) for v in missing)
    unfilled = [row for row in range(len(examples)) if row not in typed][:MOST_TAUGHT_ROWS]
    needs_teacher = len(typed) < min(ENOUGH_ROWS, len(unfilled)) and spec.type != "pattern"
    if needs_teacher and load_teacher and (teacher := load_teacher()) is not None:
        bags += _taught_bags(scorer, kind, documents, unfilled, teacher)
    if not any(bag.candidates.mentions for bag in bags):
        held_out = [np.zeros(0)] * len(bags)
    else:
        scorer, held_out = _fit_scorer(scorer, bags, folds[list(typed)])
    for row, bag, logits in zip(typed, bags, held_out, strict=False):
        chosen = scorer.chosen(scorer.ranked(bag.candidates, logits))
        values = [field_value(examples[row], documents.passage(row), *pair) for pair in chosen]
        result.held_out[row][spec.name] = values
    return scorer


def fit_fields(
    specs: Sequence[FieldSpec],
    rows: Iterable[Example],
    options: TextOptions,
    cache: FitCache | None = None,
    load_teacher: Callable[[], Teacher | None] | None = None,
    folds: int = 5,
) -> FittedFields:
    """Fit a reader to the rows' `cells`.

    Args:
        specs: The fields.
        rows: Documents with or without cells, in random order.
        options: How the documents are split, and their language.
        cache: Pass the same dict to the next fit, and no document is read twice.
        load_teacher: It is called if a field has few filled rows, and more that are not filled.
        folds: The number of folds for calibration and for `held_out`.
    """
    documents = _Documents(list(rows), options, {} if cache is None else cache)
    result = FittedFields(FieldReader([], options), [{} for _ in documents.rows], [])
    numbers = _folds(documents, folds)
    scorers = [_fit_field(spec, documents, numbers, load_teacher, result) for spec in specs]
    return result._replace(reader=FieldReader(scorers, options))


def log_fit(fitted: FittedFields) -> None:
    """Say which fields had no filled rows, and which cells are not in their documents."""
    for name, scorer in fitted.reader.scorers.items():
        if not scorer.rows:
            logger.warning(
                "No row has a value for %r, so its question alone chooses the values, and their "
                "scores are rough. Fill some rows, or check them with `hier-select review`.",
                name,
            )
        if missing := [f"{m.value!r} in row {m.id}" for m in fitted.missing if m.field == name]:
            logger.warning(
                "Values of %r that were not found as a %s in their document, and teach nothing: "
                "%d. They are: %s.",
                *(name, scorer.spec.type, len(missing), listing(missing, 10)),
            )
