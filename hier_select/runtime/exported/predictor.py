"""The models that an exported package's `load` returns."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from importlib.resources.abc import Traversable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np

from ..bags import as_matrix, bag_record, check_width
from ..decisions import DECISIONS
from ..engine import Engine, ModelInfo
from ..errors import InputError
from ..examples import Columns, example_batches
from ..fields.storage import from_config
from ..linear_engines import linear_engine
from ..ngram_engine import NgramWeights
from ..ngrams import Subwords
from ..predictor import Predictor
from ..question_engine import QuestionWeights
from ..ragged import shares
from ..selection import TopK, adaptive_top, top
from ..tables.objects import object_rows
from ..tables.rows import Request, Row
from ..text.encoder import TextEncoder
from .neural import NeuralEngine

Record = dict[str, Any]


def _load_package(name: str, threads: int | None) -> "Exported":
    return import_module(name).load(threads)


class Exported:
    """Base class of exported models. Threads can share one, and its pickle holds only a name."""

    def __init__(self, folder: Path, settings: dict[str, Any], threads: int | None) -> None:
        self._package, self._threads = settings["package"], threads
        self._task = DECISIONS[settings["decision"]](**settings["task"])
        self._graphs = {}
        for name in settings["graphs"]:
            from .graph import Graph  # An n-gram model's package has no ONNX Runtime.

            self._graphs[name] = Graph(folder / f"{name}.onnx", threads)

    def __reduce__(self) -> tuple[object, ...]:
        return _load_package, (self._package, self._threads)

    def __copy__(self) -> Self:
        """Copy the attributes. `copy` would otherwise follow `__reduce__` to the same model."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    @property
    def labels(self) -> list[Any]:
        return list(self._task.values)


class ExportedModel(Exported, Predictor):
    """An exported document model."""

    def __init__(self, folder: Path, settings: dict[str, Any], threads: int | None) -> None:
        super().__init__(folder, settings, threads)
        info = ModelInfo(**settings["info"])
        self.encoder = TextEncoder.load(folder)
        self.engine = self._make_engine(folder, info, settings)
        self.fields = settings["fields"] and from_config(settings["fields"])
        self.input_columns = Columns(info.text_column, info.query_column, refuses_query=True)

    def _make_engine(self, folder: Path, info: ModelInfo, settings: dict[str, Any]) -> Engine:
        if not settings["arrays"]:
            return NeuralEngine(info, self._task, self._graphs, settings["windows"])
        arrays = {key: np.load(folder / f"{key}.npy") for key in settings["arrays"]}
        subwords = settings["subwords"] and Subwords(*settings["subwords"])
        network = self._graphs.get("transformer")
        weights = (QuestionWeights if info.query_column else NgramWeights).from_arrays(arrays)
        return linear_engine(info, self._task, weights, subwords, network, settings["windows"])

    def stream(
        self,
        rows: Iterable[Row],
        top_k: TopK = None,
        all_sentences: bool = False,
        unselected: bool = False,
        min_score: float | None = None,
    ) -> Iterator[Record]:
        """The records of a table's rows, without holding them all."""
        model = self.with_options("all" if all_sentences else top_k, min_score)
        examples = (
            self.input_columns.example(row, number, where)
            for number, (where, row) in enumerate(rows)
        )
        for batch in example_batches(examples):
            yield from model.records(batch, unselected)

    def predict(
        self,
        texts: Any,
        *,
        top_k: TopK = None,
        all_sentences: bool = False,
        unselected: bool = False,
        min_score: float | None = None,
    ) -> list[Record]:
        """One record for each text.

        Args:
            texts: A list, a Series or a table. An item is a string, a list of sentences taken as
                given, or a dict with the text, perhaps an `id`, and a `query` if the model takes
                questions. One string or one dict counts as a list of one.
            top_k: How many sentences to select: a count, a share such as 0.3, or "all".
            all_sentences: Every given sentence is selected, as when giving a rationale back.
            unselected: Also list the other sentences, with their votes.
            min_score: Below this score a record has `abstained: True`.
        """
        items = [texts] if isinstance(texts, str | Mapping) else texts
        rows = object_rows(items, self.input_columns, Request(self.input_columns.text))
        return list(self.stream(rows, top_k, all_sentences, unselected, min_score))


class BagInfo(NamedTuple):
    """The settings of a bag model that prediction needs."""

    features: int
    faithful: bool
    k: float | None
    adaptive: tuple[float, int] | None  # The threshold, and the largest number of instances.


class ExportedBagModel(Exported):
    """An exported bag model."""

    def __init__(self, folder: Path, settings: dict[str, Any], threads: int | None) -> None:
        super().__init__(folder, settings, threads)
        self._bags = BagInfo(**settings["bags"])

    def _outputs(self, instances: np.ndarray, top_k: TopK) -> tuple[np.ndarray, ...]:
        """One bag's logits, and its instances' weights and scores."""
        if not self._bags.faithful:
            logits, weights, scores = self._graphs["bags"]([instances])
            return logits[0], weights, scores
        (votes, scores, raw), lengths = (
            self._graphs["bags"]([instances]),
            np.array([len(instances)]),
        )
        if top_k is None and self._bags.adaptive:
            chosen = adaptive_top(raw, scores, lengths, *self._bags.adaptive)
        else:
            chosen = top(scores, lengths, (self._bags.k or 1) if top_k is None else top_k)
        weights = shares(chosen, lengths)
        return weights @ votes, weights, scores

    def predict(self, bags: Iterable[Any], *, top_k: TopK = None) -> list[Record]:
        """One record for each bag.

        Args:
            bags: Arrays of instances × features, or dicts with `instances` and perhaps `bag`.
            top_k: In a faithful model, how many instances to select: a count, a share or "all".
        """
        faithful = self._bags.faithful
        if top_k is not None and not faithful:
            raise InputError("Only a faithful model takes top_k.")
        records = []
        for number, bag in enumerate(bags):
            row = bag if isinstance(bag, Mapping) else {"instances": bag}
            name = row.get("bag", number)
            instances = as_matrix(name, row.get("instances"))
            check_width(name, instances.shape[1], self._bags.features, "the model takes")
            records.append(bag_record(name, self._task, faithful, *self._outputs(instances, top_k)))
        return records


def load(folder: Traversable, threads: int | None = None) -> ExportedBagModel | ExportedModel:
    if not isinstance(folder, Path):  # It is in a zip, and ONNX Runtime reads only real files.
        with TemporaryDirectory(ignore_cleanup_errors=True) as copy:
            for file in folder.iterdir():
                Path(copy, file.name).write_bytes(file.read_bytes())
            return load(Path(copy), threads)
    settings = json.loads((folder / "settings.json").read_bytes())
    return (ExportedBagModel if "bags" in settings else ExportedModel)(folder, settings, threads)
