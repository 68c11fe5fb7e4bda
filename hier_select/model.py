"""`Model` is a trained document model of any kind, and `load` opens a saved one."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Protocol, Self, TypedDict, Unpack, cast

import numpy as np
from tqdm import tqdm

from .data.source import HUB_KEYS, Source
from .data.tasks import Task
from .data.training_rows import Drift
from .frozen_encoder import INT8_NEEDS, FrozenEncoder
from .linear.model import NgramModel, load_without_torch
from .output import formats, workbook  # noqa: F401  (They register the formats for documents.)
from .output.highlights import Highlights
from .output.page.page import Page
from .output.records import Record, Records
from .output.writers import ColumnWriter, FilePath, choose_format, open_writer
from .runtime.engine import Engine
from .runtime.examples import Example, batches, example_batches
from .runtime.fields.storage import from_config
from .runtime.predictor import Predictor
from .runtime.record_columns import Table
from .runtime.selection import TopK
from .runtime.text.encoder import TextEncoder
from .runtime.text.sentences import Document, visible
from .storage.config import DocumentConfig
from .storage.loading import saved_config
from .utils.atomic import refuse_same_file
from .utils.errors import InputError, memory_errors, unknown
from .utils.processes import choose_device, forked_map

if TYPE_CHECKING:
    import torch

    from .bags.modeling import BagModel
    from .neural.engine import TorchModel
    from .neural.modeling import HierSelectForSequenceClassification
    from .neural.tokenizer import HierSelectTokenizer
    from .runtime.fields.reader import FieldReader

BAG_MODEL_TYPE = "hier_select_bags"
MEMORY_ADVICE = "Split the longest documents, or use a device with more memory."
_COLUMNS = ("text_column", "file_column", "label_column", "query_column")
_READING = {*_COLUMNS, "keep", "encoding", *HUB_KEYS}

Batch = Table | list[Record]
BatchMap = Callable[[Callable[[list[Example]], Batch], Iterable[list[Example]]], Iterator[Batch]]


class ModelParts(Protocol):
    """What a kind of model provides: an `NgramModel` in numpy, or a `TorchModel`."""

    @property
    def config(self) -> DocumentConfig: ...

    @property
    def encoder(self) -> TextEncoder: ...

    @property
    def engine(self) -> Engine: ...

    def save_pretrained(self, folder: Path, /) -> None: ...


class CallOptions(TypedDict, total=False):
    """The options of a call that change its records. `Model.predict` describes them."""

    top_k: TopK
    all_sentences: bool
    unselected: bool
    min_score: float | None


class PredictOptions(CallOptions, total=False):
    """All options of `Model.predict`."""

    output: FilePath | IO[str] | None
    format: str | None
    html: FilePath | None
    highlight: FilePath | None
    workers: int | None
    keep: str | Sequence[str] | None
    text_column: str | Sequence[str] | None
    file_column: str | None
    label_column: str | Sequence[str] | None
    query_column: str | None
    encoding: str
    name: str | None
    revision: str | None
    data_dir: str | None


def call_options(options: Mapping[str, object]) -> CallOptions:
    """Check a pipeline's options. `batch_size` is dropped, since text limits a batch's size."""
    names = CallOptions.__annotations__
    for name in options.keys() - {*names, "batch_size"}:
        raise unknown("pipeline option", name, names)
    return cast(CallOptions, {name: options[name] for name in options.keys() & names})


class Model(Predictor):
    """A trained document model. Threads can share one, and it can be pickled.

    Example:
        model = hier_select.load("out/reviews")
        record = model("The soup was awful.")
        model.predict("new.csv", output="answers.xlsx")
    """

    __module__ = "hier_select"  # A pickle then holds only a public name.

    def __init__(self, parts: ModelParts) -> None:
        self.parts = parts
        self.config, self.encoder = parts.config, parts.encoder

    @cached_property
    def fields(self) -> "FieldReader | None":  # type: ignore[override]
        return from_config(self.config.fields) if self.config.fields else None

    @cached_property
    def engine(self) -> Engine:  # type: ignore[override]
        return self.parts.engine

    @cached_property
    def task(self) -> Task:
        return cast(Task, self.engine.task)

    @property
    def is_plain_ngrams(self) -> bool:
        """Whether the model has no neural layer, and so runs on numpy alone."""
        return self.config.encoder == "ngrams" and not self.config.has_pretrained_layers

    # Loading and saving

    @classmethod
    def load(cls, name: FilePath, device: str | None = None, int8: bool = False) -> Self:
        """Load a document model. The arguments are those of `hier_select.load`."""
        name = os.fspath(name)
        ngrams = load_without_torch(name, saved_config(name), FrozenEncoder)
        if ngrams is None:
            from .neural.engine import load as load_in_torch

            parts = load_in_torch(name)
            if not (parts.model.encoder.is_linear and parts.model.dtype.itemsize == 4):
                if int8:
                    raise InputError(INT8_NEEDS)
                parts.model.to(choose_device(device))
                return cls(parts)
            ngrams = cls(parts).in_numpy()
        if transformer := ngrams.transformer:
            transformer.device, transformer.int8 = choose_device(device), int8
        elif int8:
            raise InputError(INT8_NEEDS)
        return cls(ngrams)

    def save(self, folder: FilePath, overwrite: bool = False) -> None:
        """Save the model as a folder that `load` opens. An interruption never leaves half of one.

        Args:
            folder: It is made if need be.
            overwrite: Allows replacing a model that is there.
        """
        from .storage.folders import locked, refuse_overwrite, save_model  # Prediction needs none.

        with locked(Path(folder), "folder"):
            refuse_overwrite(Path(folder), overwrite)
            save_model(Path(folder), self)

    def save_pretrained(self, save_directory: FilePath) -> None:
        """Write the config, the weights and the tokenizer, as transformers does."""
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        self.parts.save_pretrained(Path(save_directory))

    def __getstate__(self) -> dict[str, bytes]:
        """A pickle holds the model's folder, so it opens wherever that folder would."""
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            Model.__init__(self, Model.load(folder).parts)

    def __copy__(self) -> Self:
        """A model that shares these parts, and sees any change made to `.model` so far."""
        copied = type(self)(self.parts)
        copied.top_k, copied.min_score, copied.fields = self.top_k, self.min_score, self.fields
        return copied

    # The two forms of a model

    def in_numpy(self) -> NgramModel:
        """An n-gram model's form without torch."""
        if isinstance(self.parts, NgramModel):
            return self.parts
        from .neural.ngram_conversion import from_torch

        return from_torch(self.in_torch().model, self.encoder, FrozenEncoder)

    def in_torch(self) -> "TorchModel":
        """The model's torch form. For n-grams it is a new copy."""
        from .neural.engine import TorchModel
        from .neural.ngram_conversion import to_torch

        if not self.has_labels:
            raise InputError("This model has only fields, which have no transformers model.")
        if isinstance(self.parts, NgramModel):
            return TorchModel(*to_torch(self.parts))
        return cast(TorchModel, self.parts)

    @property
    def model(self) -> "HierSelectForSequenceClassification":
        """The transformers model. From now on it makes the predictions, so changes take effect."""
        self.parts = parts = self.in_torch()
        return parts.model

    @property
    def tokenizer(self) -> "HierSelectTokenizer":
        """The transformers tokenizer."""
        self.parts = parts = self.in_torch()
        return parts.tokenizer

    @property
    def device(self) -> "torch.device":
        return self.model.device

    # Prediction

    def predict(
        self, data: object, split: str = "test", **options: Unpack[PredictOptions]
    ) -> Records:
        """Return one record for each row: a list of dicts that also has `to_pandas` and `save`.

        Args:
            data: A path, a Hub id, a list, a Series, a DataFrame, a `Dataset` or a `DatasetDict`.
                A PDF, Word, HTML or mail file is one document, and so is each file of a folder
                and each `Path` in a list. For a single text, call the model itself.
            split: Which split to read, if `data` has several.
            top_k: How many sentences to select: a count, a share such as 0.3, or "all".
            all_sentences: Every given sentence is selected, as when giving a rationale back.
            unselected: Also list the other sentences, with their votes.
            min_score: Below this score a record has `abstained: True`.
            output: A file to save the records in. Its ending, or `format`, decides how.
            format: The name of an output format.
            html: A file to save the review page in.
            highlight: A folder for a copy of each PDF, with its evidence highlighted.
            workers: How many processes an n-gram model may use, on Linux. None is every core.
            keep: Input columns to carry into each record.
            text_column, file_column, label_column, query_column: By default, those of training.
            encoding: Of text files.
            name, revision, data_dir: Of a Hub data set.

        Example:
            records = model.predict(["The soup was awful."])
            print(records[0]["label"], records[0]["rationale"][0]["text"])
        """
        found = cast(Iterator[list[Record]], self.stream(data, split, **options))
        records = [record for batch in found for record in batch]
        given = data.data if isinstance(data, Source) else data
        index = getattr(given, "index", None) if hasattr(given, "iloc") else None
        if index is not None and len(cast(Sequence[object], index)) != len(records):
            index = None  # Each file was asked several questions.
        return Records(records, self._for_call(options), index)

    def __call__(self, inputs: object, **options: Unpack[CallOptions]) -> Record | Records:
        """Predict for texts that may be untrusted: unlike in `predict`, no string is a path.

        One text or dict gives one record, and anything else gives a list of records.
        """
        single = inputs is None or isinstance(inputs, str | float | Mapping)
        source = Source.for_model(self.config, [inputs] if single else inputs)
        source.columns.file = None
        records = self.predict(source, "all", **call_options(options))
        return records[0] if single and len(records) == 1 else records

    def _for_call(self, options: CallOptions) -> Self:
        top_k = "all" if options.get("all_sentences") else options.get("top_k")
        return self.with_options(top_k, options.get("min_score"))

    def stream(
        self,
        data: object,
        split: str = "test",
        as_columns: bool = False,
        map_batches: BatchMap | None = None,
        **options: Unpack[PredictOptions],
    ) -> Iterator[Batch]:
        """Predict a batch at a time. The files are complete once the last batch is taken.

        Args:
            data, split, options: As for `predict`.
            as_columns: Allows a batch to come as columns, which is faster for some formats.
            map_batches: Spreads the batches over a launcher's ranks, in place of `workers`.
        """
        for name in options.keys() - PredictOptions.__annotations__.keys():
            raise unknown("option", name, PredictOptions.__annotations__)
        model, output = self._for_call(options), options.get("output")
        html, highlight = options.get("html"), options.get("highlight")
        to_file = isinstance(output, str | os.PathLike)
        path = cast(FilePath, output) if to_file else None
        refuse_same_file(data, path, html, highlight)
        highlights = Highlights(highlight, data) if highlight else None
        kind = choose_format(path, options.get("format"))
        lists_others = bool(options.get("unselected") or (output and kind.needs_unselected))

        source = data if isinstance(data, Source) else self._source(data, options)
        is_quiet = bool(map_batches) and not output  # It is one of the other ranks.
        examples, drift = source.examples(split, quiet=is_quiet), Drift(self.config)
        if source is not data and not is_quiet:  # A server's calls would repeat the notice.
            examples = drift.watch(examples)
        if any(os.path.isfile(name) for name in filter(None, (path, html))):
            examples = _not_overwritten(examples, path, html)
        rows = tqdm(examples, "Predicting", unit=" rows", disable=None if to_file else True)
        as_columns = as_columns and issubclass(kind, ColumnWriter) and not (html or highlights)
        make = model.batch_columns if as_columns else model.batch_records
        work = partial(make, unselected=lists_others or bool(html))
        # torch and ONNX Runtime already use every core, and cannot be forked safely.
        workers = options.get("workers", 1) if self.is_plain_ngrams else 1
        spread = map_batches or partial(forked_map, workers=workers)

        with ExitStack() as stack, memory_errors(MEMORY_ADVICE):
            page = stack.enter_context(open_writer(Page, html, model)) if html else None
            writer = stack.enter_context(open_writer(kind, output, model)) if output else None
            for batch in spread(work, example_batches(rows)):
                if isinstance(batch, dict):
                    if writer:
                        cast(ColumnWriter, writer).write_columns(batch)
                    yield batch
                    continue
                if page:
                    page.write(batch)
                if highlights:
                    highlights.add(batch)
                if not lists_others:
                    _drop_unselected(batch)
                if writer:
                    writer.write(batch)
                if not options.get("unselected"):
                    _drop_unselected(batch)
                yield batch
        if highlights:
            highlights.save()
        drift.report()

    def _source(self, data: object, options: PredictOptions) -> Source:
        given = cast(dict[str, str], options)
        return Source.for_model(self.config, data, **{k: given[k] for k in _READING & given.keys()})

    def batch_records(self, examples: Sequence[Example], unselected: bool) -> list[Record]:
        """One record for each example, including those whose file could not be read."""
        readable = [example for example in examples if not example.error]
        found = iter(self.records(readable, unselected) if readable else [])
        records = []
        for example in examples:
            record = Record(self._unreadable(example, unselected) if example.error else next(found))
            escapes = self.encoder.options.backslash_escapes and example.document.may_have_escapes
            record.update(example.kept or {})
            record.text, record.example = visible(example.document.text, escapes), example
            records.append(record)
        return records

    def batch_columns(self, examples: Sequence[Example], unselected: bool) -> Batch:
        """The records as columns. Unreadable files and kept columns need records instead."""
        if any(example.error or example.kept for example in examples):
            return self.batch_records(examples, unselected)
        return self.columns(examples, unselected)

    def explain(self, examples: Iterable[Example], unselected: bool) -> list[Record]:
        """The records of examples that have been read already."""
        parts = example_batches(examples)
        return [record for batch in parts for record in self.batch_records(batch, unselected)]

    def _unreadable(self, example: Example, unselected: bool) -> dict[str, object]:
        """An unreadable file's record. It has the usual keys, so that tables keep their columns."""
        record: dict[str, object] = {"id": example.id}
        if self.info.query_column:
            record["query"] = example.document.query
        probabilities = dict.fromkeys(self.task.names if self.task.has_classes else [])
        record.update(label=None, score=None, probabilities=probabilities, **self._guarantees())
        record["rationale"] = []
        if self.info.per_label:
            record["label_rationales"] = {}
        if self.min_score is not None:
            record["abstained"] = True
        record["warning"] = example.error
        if unselected:
            record["unselected"] = []
        return record | ({"fields": None} if self.fields else {}) | {"ocr_pages": []}

    # Checking a rationale

    @property
    def give_back_k(self) -> TopK:
        """The `top_k` with which a rationale, given back to the model, reproduces its answer."""
        selects_again = self.info.has_one_rationale
        return self.top_k if selects_again and isinstance(self.top_k, int) else "all"

    def logits_given(
        self, sentences: list[list[str]], examples: Sequence[Example], top_k: TopK
    ) -> np.ndarray:
        """Each example's logits when these sentences are its whole document."""
        pairs = zip(sentences, examples, strict=True)
        documents = [Document([given], example.document.query) for given, example in pairs]
        groups = batches(self.encoder.encode(documents), lambda document: len(document.text))
        return np.concatenate([self.engine.run(group, top_k).logits for group in groups])


def _not_overwritten(examples: Iterable[Example], *outputs: FilePath | None) -> Iterator[Example]:
    """Pass on the examples, but refuse an output that is a document which a row names."""
    for example in examples:
        if example.file:
            refuse_same_file(example.file.path, *outputs)
        yield example


def _drop_unselected(records: list[Record]) -> None:
    for record in records:
        record.pop("unselected", None)


def load(model: object, device: str | None = None, int8: bool = False) -> "Model | BagModel":
    """Load a saved model once, for many calls. Both kinds of result have `.predict(data)`.

    Args:
        model: A model folder, a checkpoint or a Hub id.
        device: Where any neural part runs, such as "cpu", "cuda" or "mps". By default, on a CUDA
            device if there is one. N-grams always run on the CPU.
        int8: Runs an n-gram model's pretrained encoder in 8 bits, which is faster, and changes
            the probabilities a little.

    Example:
        model = hier_select.load("out/reviews")
        record = model("The soup was awful.")
    """
    if isinstance(model, str | os.PathLike):
        if saved_config(os.fspath(model)).get("model_type") != BAG_MODEL_TYPE:
            return Model.load(model, device, int8)
        from .bags.modeling import BagModel

        return BagModel.load(os.fspath(model)).to(choose_device(device))
    if isinstance(model, Model):
        return model
    if getattr(getattr(model, "config", None), "model_type", None) == BAG_MODEL_TYPE:
        return cast("BagModel", model)
    if as_model := getattr(model, "as_model", None):  # It is a transformers pipeline.
        return cast(Model, as_model())
    raise InputError("A model is a folder, a Hub id, or what hier_select.load returned.")
