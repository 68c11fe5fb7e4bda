"""The list of records that Python callers get."""

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

from ..runtime.examples import Example
from ..utils.errors import InputError
from .parquet import ArrowRecords
from .writers import FilePath, choose_format, flat_record, open_writer

if TYPE_CHECKING:
    import datasets
    import pandas


class Row(dict[str, Any]):
    """One record: a dict that also remembers its row's index, if the input came from pandas."""

    # The input's index, and this row's position in it.
    source_index: tuple[Any, int] | None = None


class DocumentRow(Row):
    """A document's record, with what the writers need beside its keys."""

    text = ""  # The user's text, with markup and control characters as white space.
    example: Example


class Predictions(list[Any]):
    """One record for each input row, in order.

    Example:
        records = hier_select.predict("out/reviews", frame)
        frame["answer"] = records.to_pandas()["label"]
        records.save("review.html")
    """

    _are_documents = False

    def __init__(self, records: Iterable[Any] = (), model: Any = None, index: Any = None) -> None:
        super().__init__(records)
        self._model = model
        if index is not None:
            for position, record in enumerate(self):
                record.source_index = (index, position)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (list(self),)  # The model is too large to pickle with its records.

    def _with_same_model(self, records: Iterable[Any]) -> Self:
        return type(self)(records, self._model)

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return self._with_same_model(found) if isinstance(place, slice) else found

    def __add__(self, other: list[Any]) -> Self:
        return self._with_same_model([*self, *other])

    def copy(self) -> Self:
        return self._with_same_model(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """A DataFrame with the CSV output's columns. Each row keeps its pandas input's index."""
        import pandas  # It is slow to import, and the commands do not need it.

        frame = pandas.DataFrame([flat_record(record, self._model) for record in self])
        sources = [getattr(record, "source_index", None) for record in self]
        known = [source for source in sources if source]
        if not known:
            return frame
        if len(known) < len(self):
            raise InputError(
                "Only some of these records come from a pandas input, so the table would have no "
                "valid index. Call to_pandas on each input's records."
            )
        # Each run of records from one input takes its labels from that input's index.
        parts = []
        for _, run in groupby(known, key=lambda source: id(source[0])):
            indexes, positions = zip(*run, strict=True)
            parts.append(indexes[0].take(list(positions)))
        return frame.set_axis(parts[0].append(parts[1:]))

    def _model_for(self, purpose: str) -> Any:
        if self._model is None:
            raise ValueError(f"These records were copied without their model, so cannot {purpose}.")
        return self._model

    def to_dataset(self) -> "datasets.Dataset":
        """A `datasets.Dataset` of the records, whose features are declared by the model.

        They are thus the same for every batch, as `Dataset.map` needs. `label_rationales` has a
        key for every label, which is None where the record has no such key.

        Example:
            answers = model.predict(dataset, keep="text").to_dataset()
        """
        import datasets  # These are slow to import, and the commands do not need them.
        import pyarrow as pa

        arrow = ArrowRecords(self._model_for("become a Dataset"), has_maps=False)
        return datasets.Dataset(pa.Table.from_batches([arrow.of_records(self)]))

    def save(self, path: FilePath, format: str | None = None) -> None:
        """Writes the records to a file.

        Args:
            path: Its ending decides the format: `.jsonl`, `.csv`, `.xlsx`, `.parquet`, `.txt`
                or `.html`.
            format: A format's name, in place of the ending.
        """
        model = self._model_for("be saved")
        kind = choose_format(path, format, for_bags=not self._are_documents)
        with open_writer(kind, path, model) as writer:
            writer.write(self._for_writer(writer.needs_unselected))

    def _for_writer(self, needs_unselected: bool) -> list[Any]:
        return self
