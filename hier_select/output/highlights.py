"""`predict --highlight`: a copy of each PDF, with its evidence highlighted."""

import logging
import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ..runtime.examples import DocumentFile
from ..utils.errors import InputError
from .evidence import AGAINST, MODEL_LABELLED, Entry, evidence_by_label, field_values
from .records import Record
from .writers import FilePath

logger = logging.getLogger(__name__)


def _comment(record: Record, label: str, entry: Entry) -> str:
    """What a highlight says when it is opened. The comment also chooses its colour."""
    words = [record.get("query"), entry.get("against") and AGAINST, label]
    words.append(record.get("model_labelled") and f"({MODEL_LABELLED})")
    return " ".join(filter(None, words))


class Highlights:
    """Writes a highlighted copy of each PDF, in `save`, since its rows need not be adjacent."""

    def __init__(self, folder: FilePath, data: object) -> None:
        self.folder = Path(folder)
        if self.folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the highlighted copies.")
        is_folder = isinstance(data, str | os.PathLike) and os.path.isdir(data)
        if is_folder and self.folder.resolve().is_relative_to(Path(str(data)).resolve()):
            raise InputError(
                f"{folder} is inside {data}, where the copies would be read as documents. "
                "Choose another folder."
            )
        self._spans: dict[str, list[tuple[int, int, str]]] = {}  # By the original's path.
        self._originals: dict[Path, DocumentFile] = {}  # By the copy's path.

    def _destination(self, file: DocumentFile) -> Path:
        """The file's relative path in the folder, or its bare name if that would lead outside."""
        name = Path(file.name.strip().replace("\\", "/"))
        path = self.folder / (name.name if name.anchor or ".." in name.parts else name)
        if path.suffix.lower() != ".pdf":  # The copy of a scanned image is a PDF too.
            path = path.with_name(f"{path.name}.pdf")
        if path not in self._originals:
            return path
        numbered = (path.with_stem(f"{path.stem} ({number})") for number in count(2))
        path = next(other for other in numbered if other not in self._originals)
        logger.warning("Two PDFs have the same name, so %s is copied to %s.", file.path, path)
        return path

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            file = record.example.file
            if not file or not file.page_starts:
                continue
            if file.path not in self._spans:
                self._spans[file.path] = []
                self._originals[self._destination(file)] = file
            self._spans[file.path] += [
                (entry["start"], entry["end"], _comment(record, label, entry))
                for label, entries in evidence_by_label(record).items()
                for entry in entries
            ]
            self._spans[file.path] += [
                (entry["start"], entry["end"], _comment(record, name, entry))
                for name, entries in field_values(record).items()
                for entry in entries
            ]

    def save(self) -> None:
        """Writes every copy that it can, and then reports the others."""
        from ..data.files.highlight import highlight_pdf  # It imports PDFium.

        problems = []
        for destination, original in self._originals.items():
            try:
                highlight_pdf(
                    original.path, destination, self._spans[original.path], original.language
                )
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError(f"Copies not written: {len(problems)}. {' '.join(problems[:3])}")
        if self._originals:
            logger.info("Highlighted copies in %s: %d.", self.folder, len(self._originals))
        else:
            logger.warning("No document is a readable PDF, so nothing was highlighted.")
