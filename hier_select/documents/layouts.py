"""Corpora that are not tables: folders of texts, Tang et al.'s files, and ERASER's layout."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError, listing
from ..tables import Row, open_text, read_table

logger = logging.getLogger(__name__)


def visible_entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "~$", "__MACOSX")))


def _read(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def text_folder(folder: Path, encoding: str) -> Iterator[Row]:
    """One .txt file a document. The folder directly below `folder` is its label."""
    skipped, pending = [], visible_entries(folder)[::-1]
    while pending:
        path = pending.pop()
        name = path.relative_to(folder)
        if path.is_dir():
            pending += visible_entries(path)[::-1]
        elif path.suffix.lower() == ".txt":
            label = name.parts[0] if len(name.parts) > 1 else None
            yield str(path), {"id": name.as_posix(), "text": _read(path, encoding), "label": label}
        else:
            skipped.append(name)
    if skipped:
        logger.warning(
            "Files that are not .txt are left out (%d): %s.", len(skipped), listing(skipped, 3)
        )


def tang_file(path: Path, encoding: str) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            where, fields = f"{path}, line {number}", line.split("\t\t", 3)
            if len(fields) != 4:
                raise InputError(
                    f"{where} needs user, product, rating and text, parted by two tabs."
                )
            sentences = [sentence.strip() for sentence in fields[3].split("<sssss>")]
            yield where, {"text": sentences, "label": fields[2]}


def is_eraser(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"annotation_id"' in file.readline() and (path.parent / "docs").is_dir()


def eraser_file(path: Path, encoding: str) -> Iterator[Row]:
    """Evidence is placed by its token offsets, since the test file has no sentence numbers."""
    for where, row in read_table(path, ["annotation_id", "classification", "evidences"], encoding):
        evidence = [item for group in row["evidences"] for item in group]
        names = set(
            row.get("docids") or [item["docid"] for item in evidence] or [row["annotation_id"]]
        )
        name = names.pop()
        if names or Path(name).name != name or not (path.parent / "docs" / name).is_file():
            raise InputError(f"{where} must name exactly one file in {path.parent / 'docs'}.")
        sentences = _read(path.parent / "docs" / name, encoding).splitlines()
        tokens = [match.span() for match in re.finditer(r"\S+", "\n".join(sentences))]
        if any(
            not 0 <= item["start_token"] <= item["end_token"] <= len(tokens) for item in evidence
        ):
            raise InputError(f"{where} has evidence outside the {len(tokens)} tokens of {name}.")
        evidence = [item for item in evidence if item["start_token"] < item["end_token"]]
        gold = [(tokens[e["start_token"]][0], tokens[e["end_token"] - 1][1]) for e in evidence]
        label = row["classification"]
        yield where, {"id": row["annotation_id"], "text": sentences, "label": label, "gold": gold}
