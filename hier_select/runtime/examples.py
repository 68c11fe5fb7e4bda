"""An example is one row's document with its id and label. Examples are processed in batches."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .errors import MAX_QUESTION_CHARACTERS, InputError, listing
from .tables.rows import column_key, plain
from .text.normalise import Span
from .text.sentences import Cell, Document

BATCH_CHARACTERS = 250_000
BATCH_ROWS = 512

Item = TypeVar("Item")
LabelSpans = dict[str, list[Span]]


class DocumentFile(NamedTuple):
    """The file that a row's text was read from."""

    path: str
    name: str  # Relative to the data's folder, or as the row gives it.
    page_starts: tuple[int, ...] = ()  # The offset of each page of a PDF.
    warnings: tuple[str, ...] = ()
    has_scans: bool = False  # Some pages could not be read, so the text is incomplete.
    error: str | None = None  # Why the file could not be read.
    ocr_pages: tuple[int, ...] = ()  # The pages, from 1, whose text came from OCR.
    language: str = "en"  # The language in which scans were read.

    def page_of(self, offset: int) -> int | None:
        return bisect_right(self.page_starts, offset) or None


class Example(NamedTuple):
    """One row of data: a document, with its id and whatever people have said about it."""

    id: int | str
    document: Document
    label: Any = None  # The label as it was written. A task converts it to one of its values.
    gold: list[Span] | None = None  # The evidence that people marked. None means not given.
    doc_id: str | None = None  # The document's name, if several rows share the document.
    group: str | None = None
    has_id: bool = True  # If it is false, `id` is the row's number.
    label_gold: LabelSpans | None = None  # The evidence for each label, if given by label.
    file: DocumentFile | None = None
    # With several labels, those that got a yes or a no. None means all of them.
    answered: list[Any] | None = None
    # Each field's values as typed. [] means that it has none, and a missing key that nobody looked.
    cells: dict[str, list[str]] | None = None
    model_labelled: bool = False  # An LLM gave its label and values, and nobody has checked them.
    kept: dict[str, Any] | None = None  # Input cells that the record carries, by their key in it.

    def known(self, labels: Sequence[object]) -> list[bool]:
        """Return whether each of `labels` was answered. A fit must not learn from the others."""
        if self.answered is None:
            return [True] * len(labels)
        names = set(map(str, self.answered))
        return [str(label) in names for label in labels]

    @property
    def error(self) -> str | None:
        """Why the row's file could not be read, if it could not."""
        return self.file.error if self.file else None


def _text(cell: object, where: str) -> Cell:
    cell = plain(cell)
    if isinstance(cell, list):
        parts = [plain(part) for part in cell]
        if all(isinstance(part, str | None) for part in parts):
            return [part or "" for part in parts]
    if isinstance(cell, list | Mapping | bytes):
        raise InputError(f"{where}: a text is a string or a list of sentences, not {cell!r:.60}.")
    return "" if cell is None else str(cell)


def read_id(cell: object) -> int | str | None:
    cell = plain(cell)
    if cell is None or cell == "":
        return None
    return cell if isinstance(cell, int) else str(cell)


@dataclass
class Columns:
    """The names of the columns that contain a row's text and its question."""

    text: Sequence[str] = ("text",)
    query: str | None = None
    refuses_query: bool = False  # The rows are for a trained model that takes no questions.

    def _question(self, row: Mapping[str, object], where: str) -> str | None:
        if not self.query:
            is_text = "query" in map(column_key, self.text)
            if self.refuses_query and not is_text and plain(row.get("query")):
                raise InputError(
                    f"{where} has a query, and this model takes no questions. Remove or rename "
                    "that column, or train a model with data.query_column."
                )
            return None
        cell = plain(row.get(column_key(self.query), row.get("query")))
        question = "" if cell is None else str(cell)
        if not question.strip() or isinstance(cell, list | Mapping | bytes):
            raise InputError(
                f"{where} has no question. Give each row one, as a text in the column "
                f"{self.query!r}. Its columns are: {listing(row, 20)}."
            )
        if len(question) > MAX_QUESTION_CHARACTERS:
            raise InputError(
                f"{where} has a question of {len(question):,} characters, past the limit of "
                f"{MAX_QUESTION_CHARACTERS:,}. Check that {self.query!r} is the questions' column."
            )
        return question

    def example(self, row: Mapping[str, object], number: int, where: str) -> Example:
        """The row's id and document. `where` is its location, for messages."""
        own_id = read_id(row.get("id"))
        name = number if own_id is None else own_id
        cells = [_text(row[key], where) for key in map(column_key, self.text) if key in row]
        document = Document(cells, self._question(row, f"Row {name} ({where})"))
        document.check_length(f"{name} ({where})")
        return Example(name, document, has_id=own_id is not None)


def batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group items into batches of limited size, so that long documents need no more memory."""
    batch: list[Item] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= BATCH_CHARACTERS or len(batch) >= BATCH_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def example_batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    return batches(examples, lambda example: len(example.document.text))
