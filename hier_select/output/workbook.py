"""The xlsx format: a workbook of three sheets.

Answers has a row for each document and Evidence a row for each sentence. Both are for programs.
Table is for people: it has each answer beside its best quote and that quote's page.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from io import BytesIO
from math import ceil, inf, isfinite
from tempfile import TemporaryDirectory
from traceback import clear_frames
from typing import IO, TYPE_CHECKING, NamedTuple

from ..data.tasks import Task
from ..runtime.fields.spec import FieldSpec
from ..utils.errors import InputError
from .escaping import printable
from .evidence import (
    MODEL_LABELLED,
    Entry,
    best_quote,
    evidence_by_label,
    field_values,
    is_unread,
    joined_pages,
    joined_quotes,
    joined_values,
    kept_cells,
    near_misses,
    ocr_notes,
    one_line,
    page_range,
    with_ellipses,
)
from .predictions import DocumentRow
from .writers import Configured, Writer, field_specs, register_format, shown_label

if TYPE_CHECKING:
    import xlsxwriter
    from xlsxwriter.format import Format

NOT_READ = "not read"
UNKNOWN = "unknown"  # A label that was not found in a file that has scanned pages.
MODEL = "model"

# Excel's limits. A cell's length is in UTF-16 code units.
MAX_CELL_LENGTH, MAX_ROWS, MAX_COLUMNS = 32_767, 1_048_576, 16_384
CUT_MARK = " … [cut: too long for a cell]"
_MAX_EXACT_INTEGER = 10**15
_NOT_XML = re.compile("[\ufffe\uffff]")

_LINE_HEIGHT, _MAX_LINES = 15, 27  # In points. Excel allows no taller row.
_LINE_FILL = 0.85  # The share of a column's width that wrapped words fill, at the least.
_MAX_LISTED_LABELS = 3  # More would make the row tall, and each has its own column anyway.
_MAX_TABLE_LABELS = 1000  # With more, Table lists a row's labels in one cell.
_HEADER_FILL, _PERSON_FILL, _LLM_FILL = "#DDE5F0", "#D9EFD4", "#FCE8C8"
_PERCENT = "0.0%"
_FIRST_DATE = date(1900, 3, 1)  # Spreadsheets disagree about earlier days, or have none.
_QUANTITY = re.compile(
    r"(?P<number>-?[0-9]{1,13}(\.(?P<decimals>[0-9]{1,8}))?)(?P<unit>%| [A-Z]{3})?"
)


# Cells and sheets


class Column(NamedTuple):
    """One column of a sheet."""

    title: str
    width: int = 12  # In characters.
    number_format: str | None = None
    max_lines: int = _MAX_LINES  # How many of its lines may make a row taller.


class Cell(NamedTuple):
    """A value with a style of its own. Plain values are cells too."""

    value: object
    fill: str | None = None
    number_format: str | None = None


def cell_text(value: object) -> str:
    """The value as a text that a cell can hold."""
    text = str(value)
    if not text.replace("\n", "").isprintable():  # This test is much faster than the escaping.
        text = _NOT_XML.sub("\ufffd", printable(text))
    if 2 * len(text) <= MAX_CELL_LENGTH:
        return text
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_LENGTH:
        return text
    return units[: 2 * (MAX_CELL_LENGTH - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


class _Sheet:
    """A worksheet that is written row by row, with a frozen header, filters and wrapped text."""

    def __init__(self, book: "xlsxwriter.Workbook", title: str) -> None:
        from .worksheet import FastWorksheet  # It imports XlsxWriter.

        self._book, self.worksheet = book, book.add_worksheet(title, FastWorksheet)
        self._formats: dict[tuple[str | None, str | None, bool], Format] = {}
        self._columns: Sequence[Column] = ()
        self._rows = 0

    def _format(self, fill: str | None, number_format: str | None, is_quoted: bool) -> "Format":
        key = (fill, number_format, is_quoted)
        if key not in self._formats:
            style = {"text_wrap": True, "align": "left", "valign": "top", "bold": fill is not None}
            chosen = {"bg_color": fill, "num_format": number_format, "quote_prefix": is_quoted}
            style |= {name: value for name, value in chosen.items() if value}
            self._formats[key] = self._book.add_format(style)
        return self._formats[key]

    def _check_limit(self, count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise InputError(
                f"The sheet {self.worksheet.name} would exceed Excel's limit of {limit:,} {unit}. "
                "Write .csv, or predict fewer rows at a time."
            )

    def start(self, columns: Sequence[Column]) -> None:
        self._check_limit(len(columns), MAX_COLUMNS, "columns")
        self._columns = columns
        self.worksheet.freeze_panes(1, 1)
        self.worksheet.set_landscape()
        self.worksheet.hide_gridlines(0)  # They are printed too.
        self.worksheet.repeat_rows(0)
        for number, column in enumerate(columns):
            plain = self._format(None, None, False)
            self.worksheet.set_column(number, number, column.width, plain)
        self.append([Cell(column.title, _HEADER_FILL) for column in columns])

    def _write_text(self, number: int, value: object, fill: str | None) -> int:
        """Writes a text cell, and returns an estimate of the lines that it needs."""
        text, column = cell_text(value), self._columns[number]
        is_quoted = text.startswith(("=", "+", "-", "@"))  # It stays text when it is edited.
        self.worksheet.write_string(self._rows, number, text, self._format(fill, None, is_quoted))
        room = _LINE_FILL * column.width
        lines = ceil(len(text) / room)
        if "\n" in text and lines < column.max_lines:
            lines = sum(ceil((len(line) or 1) / room) for line in text.split("\n"))
        return min(lines, column.max_lines)

    def _write(self, number: int, cell: object) -> int:
        """Writes a cell of any type, and returns an estimate of the lines that it needs."""
        value, fill, number_format = cell if isinstance(cell, Cell) else (cell, None, None)
        sheet = self.worksheet
        if isinstance(value, str):
            return self._write_text(number, value, fill)
        if isinstance(value, float) and isfinite(value):
            write = sheet.write_number
        elif isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER:
            write = sheet.write_boolean if isinstance(value, bool) else sheet.write_number
        elif isinstance(value, date | None):
            write = sheet.write_datetime if value else sheet.write_blank
        else:
            return self._write_text(number, value, fill)
        number_format = number_format or self._columns[number].number_format
        write(self._rows, number, value, self._format(fill, number_format, False))
        return 1

    def append(self, cells: Sequence[object]) -> None:
        """Adds a row. It sets the height too, since not every viewer fits rows to their text."""
        self._check_limit(self._rows + 1, MAX_ROWS, "rows")
        lines = max([self._write(n, cell) for n, cell in enumerate(cells) if cell is not None])
        # XlsxWriter would keep the height of every row that it has already written.
        self.worksheet.row_info.pop(self._rows - 1, None)
        self.worksheet.row_sizes.clear()
        if lines > 1:
            self.worksheet.set_row(self._rows, lines * _LINE_HEIGHT)
        self._rows += 1

    def finish(self) -> None:
        self.worksheet.autofilter(0, 0, self._rows - 1, len(self._columns) - 1)


# Who gave each answer


def _named(author: str | None) -> str | None:
    return MODEL_LABELLED + " (LLM)" if author and author.lower() == "llm" else author


def _author(record: DocumentRow) -> str | None:
    """Who gave the whole answer. A review says so under `by`, and an LLM under `llm`."""
    if "by" in record:
        return _named(record["by"])
    if is_unread(record):
        return None
    if record.get("model_labelled"):
        return f"{MODEL_LABELLED} ({record.get('llm', 'LLM')})"
    return MODEL


def _label_author(record: DocumentRow, label: str) -> str | None:
    """Who said yes or no to one of several labels."""
    if "by" not in record:
        return _author(record)
    unanswered = MODEL if label in record["probabilities"] else None
    return _named(record.get("by_label", {}).get(label, unanswered))


def _field_author(record: DocumentRow, name: str) -> str | None:
    if "by" not in record:
        return _author(record)
    unanswered = MODEL if name in field_values(record) else None
    return _named(record.get("by_field", {}).get(name, unanswered))


def _quote_author(record: DocumentRow, entry: Entry) -> str | None:
    return _named(entry.get("by", MODEL)) if "by" in record else _author(record)


def _filled(value: object, author: str | None) -> object:
    """The value in the colour of its author. The model's cells have none."""
    if author is None or author == MODEL:
        return value
    cell = value if isinstance(value, Cell) else Cell(value)
    return cell._replace(fill=_LLM_FILL if author.startswith(MODEL_LABELLED) else _PERSON_FILL)


# What the cells say


def _has_scans(record: DocumentRow) -> bool:
    return bool(record.example.file and record.example.file.has_scans)


def _answer(record: DocumentRow, max_listed: float = inf) -> object:
    """The whole answer as one cell, which says so if it cannot be relied on."""
    label = record.get("label")
    if label is None:
        return NOT_READ if is_unread(record) else None
    answer = shown_label(label)
    if isinstance(label, list) and not 0 < len(label) <= max_listed:
        answer = f"{len(label) or 'no'} labels"
    if _has_scans(record):
        return f"{answer} (partly read)"
    return f"{answer} (abstained)" if record.get("abstained") else answer


def _yes_or_no(record: DocumentRow, names: Iterable[str]) -> dict[str, str | None]:
    """Each of several labels' answers. It is None where nobody has answered."""
    if record["label"] is None:
        return dict.fromkeys(names)
    found, answers = set(map(str, record["label"])), {}
    for name in names:
        author = _label_author(record, name)
        is_unsure = _has_scans(record) and name not in record.get("by_label", {})
        answers[name] = author and ("yes" if name in found else UNKNOWN if is_unsure else "no")
    return answers


def _value_cell(record: DocumentRow, spec: FieldSpec) -> Cell:
    """A field's values. One date, number or amount is a cell of that type, and the rest text."""
    text = joined_values(field_values(record).get(spec.name, ()))
    if text is None:
        is_unsure = _has_scans(record) and _field_author(record, spec.name) == MODEL
        return Cell(NOT_READ if is_unread(record) else UNKNOWN if is_unsure else None)
    if spec.type == "date":
        with suppress(ValueError):  # It may be only a month, or ambiguous.
            if (day := date.fromisoformat(text)) >= _FIRST_DATE:
                return Cell(day, number_format="yyyy-mm-dd")
    elif spec.type in ("number", "money") and (match := _QUANTITY.fullmatch(text)):
        number, unit, places = float(match["number"]), match["unit"], len(match["decimals"] or "")
        if unit == "%":
            return Cell(float(f"{match['number']}e-2"), None, f"0.{'0' * places}".rstrip(".") + "%")
        return Cell(number, None, unit and f'#,##0.{"0" * max(places, 2)}"{unit}"')
    return Cell(text)


def _sentence(record: DocumentRow, entry: Entry) -> str:
    return one_line(with_ellipses(entry, record.text[entry["start"] : entry["end"]]))


class _Finding(NamedTuple):
    """One answer in Table, with its quote and page."""

    author: str | None = None
    answer: object = None
    quote: object = None
    page: object = None


def _finding(
    record: DocumentRow, answer: object, author: str | None, entry: Entry | None
) -> _Finding:
    if entry is None:
        return _Finding(author, _filled(answer, author))
    quoted_by = _quote_author(record, entry)
    quote, page = _filled(_sentence(record, entry), quoted_by), entry.get("page")
    return _Finding(author, _filled(answer, author), quote, page)


def _field_finding(record: DocumentRow, spec: FieldSpec) -> _Finding:
    entries, author = field_values(record).get(spec.name, ()), _field_author(record, spec.name)
    quote = _filled(joined_quotes(entries), author) if entries else None
    return _Finding(
        author, _filled(_value_cell(record, spec), author), quote, joined_pages(entries)
    )


def _authors(findings: Mapping[str, _Finding]) -> object:
    """Says in words what a row's colours say: "reviewer: Audit, Law; model: the rest"."""
    titles: dict[str, list[str]] = {}
    for title, finding in findings.items():
        if finding.author:
            titles.setdefault(finding.author, []).append(title)
    if len(titles) == 1 and all(finding.author for finding in findings.values()):
        (author,) = titles
        return _filled(author, author)
    parts = [f"{author}: {', '.join(own)}" for author, own in titles.items() if author != MODEL]
    return "; ".join(parts + [f"{MODEL}: the rest"] * (MODEL in titles)) or None


@dataclass
class _TableRow:
    """One document in Table. With questions, it collects the answers of several records."""

    names: list[object]
    context: list[object]  # The kept columns and the text.
    findings: dict[str, _Finding] = field(default_factory=dict)
    answers: dict[str, object] = field(default_factory=dict)  # By question, as Answers has them.
    warnings: dict[str, None] = field(default_factory=dict)  # An ordered set.
    score: float | None = None


class Sheets:
    """Writes records as a workbook. Rows go to temporary files, and are not kept in memory.

    In a review's records, people's answers replace the model's. Such a record names the author of
    its answer in `by`, and those of single labels and fields in `by_label` and `by_field`. Its
    sentences may have `by` too.
    """

    def __init__(
        self, file: IO[bytes], task: Task, has_questions: bool, fields: Sequence[FieldSpec] = ()
    ) -> None:
        import xlsxwriter  # The other formats do not need it.

        self._file, self._task, self._has_questions = file, task, has_questions
        self._fields, self._has_labels = fields, bool(task.values)
        self._scratch, self._zipped = TemporaryDirectory(ignore_cleanup_errors=True), BytesIO()
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        # A zip file that fails on a full disk fails again when it is collected, so it is in memory.
        self._book = xlsxwriter.Workbook(self._zipped, options)
        self._answers, self._evidence, self._table = (
            _Sheet(self._book, title) for title in ("Answers", "Evidence", "Table")
        )
        self._table.worksheet.activate()
        self._is_started = False
        # A document's questions need not be adjacent, so its rows are written last.
        self._question_rows: dict[Hashable, _TableRow] = {}
        self._asked: Counter[Hashable] = Counter()

    def _start(self, records: Sequence[DocumentRow]) -> None:
        """Chooses the columns from the first records, and writes the headers."""
        task, files = self._task, [record.example.file for record in records]
        self._is_started = True
        pairs = zip(records, files, strict=True)
        has_file_column = any(own and own.name and own.name != row["id"] for row, own in pairs)
        has_numbered_ids = all(isinstance(record["id"], int) for record in records)
        self._names = [Column("id", 10 if has_numbered_ids else 30)]
        self._names += [Column("file", 40)] * has_file_column
        self._kept = [
            Column(key, 20, max_lines=4) for own in records[:1] for key in kept_cells(own)
        ]
        self._shows_text = not (files and all(file and file.name for file in files))
        self._shows_pages = any(files)
        self._shows_authors = any("by" in own or "model_labelled" in own for own in records)
        self._by_label = (
            task.several_labels and not self._has_questions and len(task.names) <= _MAX_TABLE_LABELS
        )
        self._has_scores = self._has_labels and task.has_classes
        self._shows_score = self._has_scores and not (self._by_label or self._has_questions)

        label, score = Column("label", 24), Column("score", number_format=_PERCENT)
        author = [Column("answered by", 16)] * self._shows_authors
        self._evidence.start([
            *self._names,
            *[Column("question", 40)] * self._has_questions,
            *(label, *author, *[Column("evidence by", 16)] * self._shows_authors, score),
            *(Column("page"), Column("last page"), Column("evidence", 100), Column("vote")),
        ])  # fmt: skip
        if self._has_questions:
            return
        by_label = [score, *(Column(name, 16, _PERCENT) for name in task.names)]
        columns = [*self._names, *[label] * self._has_labels, *author, Column("warning", 36)]
        values = [Column(spec.name, 24) for spec in self._fields]
        self._answers.start([*columns, *by_label * self._has_scores, *values, *self._kept])
        self._start_table(task.names if self._by_label else ["label"] * self._has_labels)

    def _start_table(self, answers: Sequence[str]) -> None:
        titles = [*answers, *(spec.name for spec in self._fields)]
        columns = [*self._names, *self._kept, *[Column("text", 60, max_lines=5)] * self._shows_text]
        for title in titles:
            prefix = "" if title == "label" and not self._by_label else f"{title}: "
            columns += [Column(title, 16 if self._by_label and title in answers else 24)]
            columns += [
                Column(f"{prefix}quote", 60),
                *[Column(f"{prefix}page")] * self._shows_pages,
            ]
        columns += [Column("score", number_format=_PERCENT)] * self._shows_score
        self._table.start([*columns, Column("answered by", 24), Column("warning", 36)])
        self._titles = titles

    def _names_of(self, record: DocumentRow) -> list[object]:
        file = record.example.file
        return [record["id"], file and file.name][: len(self._names)]

    def _kept_of(self, record: DocumentRow) -> list[object]:
        return [shown_label(record.get(column.title)) for column in self._kept]

    def _table_row(self, record: DocumentRow) -> _TableRow:
        text = [record.text[: MAX_CELL_LENGTH + 1].strip() or None] * self._shows_text
        findings = {spec.name: _field_finding(record, spec) for spec in self._fields}
        row = _TableRow(self._names_of(record), [*self._kept_of(record), *text], findings)
        notes = [record["warning"], *ocr_notes(record.get("ocr_pages"))]
        row.warnings = dict.fromkeys(filter(None, notes))
        return row

    def _whole_finding(self, record: DocumentRow) -> _Finding:
        entries = [entry for own in evidence_by_label(record).values() for entry in own]
        return _finding(record, _answer(record), _author(record), best_quote(entries))

    def _label_findings(self, record: DocumentRow) -> dict[str, _Finding]:
        if is_unread(record):
            return dict.fromkeys(self._task.names, _Finding(answer=NOT_READ))
        findings, nearly = {}, near_misses(record)
        for name, answer in _yes_or_no(record, self._task.names).items():
            entries = record.get("label_rationales", {name: record["rationale"]}).get(name, [])
            entry = best_quote(entries, name) if answer == "yes" else None
            author = _label_author(record, name) if answer else None
            if author == MODEL and record.get("abstained") and not _has_scans(record):
                answer = f"{answer} (abstained)"
            findings[name] = _finding(record, answer, author, entry)
            if author == MODEL and (entry := nearly.get(name)):
                quote = (
                    f"Near miss, {record['probabilities'][name]:.0%}: {_sentence(record, entry)}"
                )
                findings[name] = _Finding(author, answer, quote, entry.get("page"))
        return findings

    def _append_to_table(self, row: _TableRow) -> None:
        cells, width = [*row.names, *row.context], 3 + self._shows_pages
        for title in self._titles:
            cells += row.findings.get(title, _Finding())[1:width]
        cells += [row.score] * self._shows_score
        self._table.append([*cells, _authors(row.findings), " ".join(row.warnings) or None])

    def _label_cells(self, record: DocumentRow) -> list[object]:
        """The score, and then each label's probability or, with several labels, yes or no."""
        names = self._task.names
        if not self._task.several_labels:
            return [record["score"], *map(record["probabilities"].get, names)]
        authors, answers = record.get("by_label", {}), _yes_or_no(record, names)
        if len(authors) < len(names):  # Otherwise "answered by" says it for the whole row.
            answers |= {name: f"{answers[name]} ({_named(by)})" for name, by in authors.items()}
        return [record["score"], *answers.values()]

    def _value_cells(self, record: DocumentRow) -> list[object]:
        """The values for Answers. An amount is text there, so that programs get its currency."""
        return [
            joined_values(field_values(record).get(spec.name, ()))
            if spec.type == "money"
            else _value_cell(record, spec)
            for spec in self._fields
        ]

    def _add_answer(self, record: DocumentRow) -> None:
        row = self._table_row(record)
        cells = [*row.names, *[_answer(record, _MAX_LISTED_LABELS)] * self._has_labels]
        cells += [*[_author(record)] * self._shows_authors, record["warning"]]
        cells += self._label_cells(record) if self._has_scores else []
        self._answers.append([*cells, *self._value_cells(record), *self._kept_of(record)])
        if self._has_labels and self._by_label:
            row.findings |= self._label_findings(record)
        elif self._has_labels:
            row.findings["label"], row.score = self._whole_finding(record), record["score"]
        self._append_to_table(row)

    def _add_question(self, record: DocumentRow) -> None:
        example, question = record.example, record["query"]
        document = example.file.path if example.file else example.doc_id
        key = document or hash(example.document.text)
        self._asked[key, question] += 1  # A repeated question starts another row.
        new = self._table_row(record)
        new.names[0] = example.doc_id or new.names[0]
        row = self._question_rows.setdefault((key, self._asked[key, question]), new)
        answer, author = _answer(record), _author(record)
        row.answers[question] = answer if author in (MODEL, None) else f"{answer} ({author})"
        row.findings[question] = self._whole_finding(record)
        row.warnings |= new.warnings

    def _add_evidence(self, record: DocumentRow) -> None:
        start = [*self._names_of(record), *([record["query"]] if self._has_questions else [])]
        for label, entries in evidence_by_label(record).items():
            score = record["probabilities"].get(label, record["score"])
            shown = label if self._task.several_labels else _answer(record)
            author = (
                _label_author(record, label) if "label_rationales" in record else _author(record)
            )
            for entry in entries:
                authors = [author, _quote_author(record, entry)] if self._shows_authors else []
                quote = [*page_range(record, entry), _sentence(record, entry)]
                vote = "against" if entry.get("against") else "for"
                self._evidence.append([*start, shown, *authors, score, *quote, vote])
        for name, values in field_values(record).items():
            authors = [_field_author(record, name)] * 2 * self._shows_authors
            for value in values:
                quote = [*page_range(record, value), one_line(value["sentence"])]
                shown = f"{name}: {value['value']}"
                self._evidence.append([*start, shown, *authors, value["score"], *quote, "for"])

    def write(self, records: Sequence[DocumentRow]) -> None:
        if records and not self._is_started:
            self._start(records)
        for record in records:
            (self._add_question if self._has_questions else self._add_answer)(record)
            self._add_evidence(record)

    def _write_question_rows(self) -> None:
        rows = self._question_rows.values()
        questions = list(dict.fromkeys(question for row in rows for question in row.answers))
        answers = [Column(question, 26) for question in questions]
        self._answers.start([*self._names, Column("warning", 36), *answers, *self._kept])
        self._start_table(questions)
        for row in rows:
            cells = [" ".join(row.warnings) or None, *map(row.answers.get, questions)]
            self._answers.append([*row.names, *cells, *row.context[: len(self._kept)]])
            self._append_to_table(row)

    def close(self) -> None:
        """Writes the workbook to the file."""
        from xlsxwriter.exceptions import FileCreateError

        try:
            if not self._is_started:
                self._start([])
            if self._has_questions:
                self._write_question_rows()
            for sheet in (self._answers, self._evidence, self._table):
                sheet.finish()
            self._book.close()
        except FileCreateError as error:
            cause = error.args[0]  # It is an OSError.
            clear_frames(cause.__traceback__)  # The zip file must close before its buffer does.
            raise cause from None
        finally:
            self.discard()
        self._file.write(self._zipped.getbuffer())

    def discard(self) -> None:
        """Removes the temporary files."""
        for sheet in self._book.worksheets():
            with suppress(OSError):  # Its last rows do not fit on a full disk either.
                sheet.row_data_fh.close()
        self._scratch.cleanup()


@register_format("xlsx")
class Workbook(Writer):
    """The xlsx format of `predict`."""

    suffixes = (".xlsx",)
    encoding = None
    takes_bags = False

    def __init__(self, file: IO[bytes], model: Configured) -> None:
        super().__init__(file, model)
        self._sheets = Sheets(file, self.task, bool(model.config.query_column), field_specs(model))

    def write(self, records: Sequence[DocumentRow]) -> None:
        self._sheets.write(records)

    def close(self) -> None:
        self._sheets.close()

    def discard(self) -> None:
        self._sheets.discard()
