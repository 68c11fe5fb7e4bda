"""The list of records that Python callers get."""

from collections.abc import Iterable
from typing import Any

from . import parquet_writer  # noqa: F401  (it registers its format)
from .writers import FilePath, choose_format, flat_record, open_writer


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
        self._index = index  # the input's, if it was a DataFrame or a Series

    def __reduce__(self) -> Any:
        return type(self), (list(self), None, self._index)  # A model is too large to go along.

    def to_pandas(self) -> Any:
        """A DataFrame with the CSV output's columns. It keeps the index of a pandas input."""
        import pandas  # slow to import, and the commands do without it

        return pandas.DataFrame([flat_record(record) for record in self], index=self._index)

    def save(self, path: FilePath, format: str | None = None) -> None:
        """Writes the records to a file.

        Args:
            path: Its ending decides the format: `.jsonl`, `.csv`, `.parquet`, `.txt` or `.html`.
            format: A format's name, in place of the ending.
        """
        if self._model is None:
            raise ValueError("These records were copied without their model, so cannot be saved.")
        kind = choose_format(path, format, for_bags=not self._are_documents)
        with open_writer(kind, path, self._model) as writer:
            writer.write(self._for_writer(writer.needs_unselected))

    def _for_writer(self, needs_unselected: bool) -> list[Any]:
        return self
