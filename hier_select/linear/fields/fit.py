"""Fits a `FieldReader` to any number of filled rows, including none."""

import logging
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...runtime.errors import listing
from ...runtime.examples import Example
from ...runtime.fields.base import FieldType, Value
from ...runtime.fields.cells import column_order, read_column, type_of
from ...runtime.fields.dates import is_ambiguous
from ...runtime.fields.features import Candidates, Passage, candidates_of
from ...runtime.fields.language import day_comes_first
from ...runtime.fields.reader import FieldReader, FieldScorer, FieldValue, field_value
from ...runtime.fields.spec import FieldSpec
from ...runtime.ragged import split
from ...runtime.text.options import TextOptions
from .prior import prior_weights
from .solver import Bag, Problem

logger = logging.getLogger(__name__)

FOLDS = 5
# What one fit leaves for the next, such as each document's candidates. Any dict will do.
FitCache = MutableMapping[object, object]


class MissingValue(NamedTuple):
    """A typed value that is not among its document's candidates."""

    id: int | str
    field: str
    value: str


class FittedFields(NamedTuple):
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


def _folds(rows: Sequence[Example], passages: Sequence[Passage]) -> np.ndarray:
    """Each row's fold. A group stays together, and so do copies of a document."""
    numbers: dict[object, int] = {}
    keys = (row.group or passage for row, passage in zip(rows, passages, strict=True))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys]) % FOLDS


def _fit_scorer(
    start: FieldScorer, bags: list[Bag], folds: np.ndarray
) -> tuple[FieldScorer, list[np.ndarray]]:
    """The calibrated scorer, and each bag's held-out logits."""
    problem = Problem(bags, start.spec.several)
    held_out = np.zeros(len(problem.values))
    for fold in np.unique(folds):
        own = np.repeat(folds == fold, problem.lengths)
        held_out[own] = problem.logits(*problem.fit(start.general, folds != fold))[own]
    everything = np.ones(len(bags), bool)
    slope, shift = problem.calibrate(held_out, everything)
    general, weights = problem.fit(start.general, everything)
    used = np.abs(weights) > 1e-4
    scorer = replace(start, general=general, keys=problem.keys[used], weights=weights[used])
    return replace(scorer, slope=slope, shift=shift), split(held_out, problem.lengths)


def _fit_field(spec: FieldSpec, documents: _Documents, result: FittedFields) -> FieldScorer:
    """Fit one field, and add its held-out values and its missing ones to `result`."""
    language, examples = documents.options.language, documents.rows
    typed = {
        n: row.cells[spec.name] for n, row in enumerate(examples) if spec.name in (row.cells or ())
    }
    if not any(typed.values()):  # An empty column is one that is still to be filled.
        typed = {}
    rows, cells = list(typed), read_column(spec, list(typed.values()), language)
    day_first = None
    if spec.type == "date":
        orders = [
            _order_in_documents(spec, documents, rows, cells),
            day_comes_first(language),
            column_order(spec, typed.values()),
        ]
        day_first = next((order for order in orders if order is not None), None)
    kind, empty = type_of(spec, language, day_first), np.zeros(0, np.float32)
    scorer = FieldScorer(spec, prior_weights(spec), empty.astype(np.uint32), empty)
    scorer = replace(scorer, day_first=day_first, rows=len(rows))
    bags = []
    for row, cell in zip(rows, cells, strict=True):
        bag, missing = _bag(documents.candidates(row, spec, kind), cell, kind, spec.several)
        bags.append(bag)
        result.missing.extend(MissingValue(examples[row].id, spec.name, v.text) for v in missing)
    if not bags:
        return scorer
    passages = [documents.passage(row) for row in rows]
    scorer, held_out = _fit_scorer(scorer, bags, _folds([examples[row] for row in rows], passages))
    for row, passage, bag, logits in zip(rows, passages, bags, held_out, strict=True):
        chosen = scorer.chosen(scorer.ranked(bag.candidates, logits))
        result.held_out[row][spec.name] = [field_value(examples[row], passage, *c) for c in chosen]
    return scorer


def fit_fields(
    specs: Sequence[FieldSpec],
    rows: Iterable[Example],
    options: TextOptions,
    cache: FitCache | None = None,
) -> FittedFields:
    """Fit a reader to the rows' `cells`. Rows without cells may be among them."""
    documents = _Documents(list(rows), options, {} if cache is None else cache)
    result = FittedFields(FieldReader([], options), [{} for _ in documents.rows], [])
    scorers = [_fit_field(spec, documents, result) for spec in specs]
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
