"""`data.labels`: the labels that a recipe names, and the text that stands for each."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..runtime.decisions import as_list
from ..runtime.tables.rows import column_key
from ..utils.errors import InputError, listing, unknown
from .columns import LabelledColumns
from .tasks import Task

logger = logging.getLogger(__name__)

# A number, alone or after a word that only says that it numbers labels, as in `LABEL 0`.
_NUMBERED = re.compile(r"(label|class|category|cat|cluster|group|topic|type)? ?(\d+|\b[a-z])")
# Two letters in a row. In scripts such as Chinese, one character is already a word.
_WORD = re.compile(r"[^\W\d_]{2}|[\u2e80-\ud7ff]")

Label = str | int


class BlankIsUnlabelled(LabelledColumns):
    """Columns in which a blank label cell means that nobody has labelled the row.

    Only `[]` says that no label applies. With `data.label_separator`, a blank otherwise would.
    """

    def _label(self, row: Mapping[str, object], where: str) -> object:
        cell = row.get(column_key(self.labels[0]))
        is_blank = len(self.labels) == 1 and isinstance(cell, str) and not cell.strip()
        return None if is_blank else super()._label(row, where)


def descriptions_of(labels: Sequence[Label] | Mapping[Any, str | None]) -> dict[str, str]:
    """Return each label's description, or else its name with spaces for underscores."""
    given = labels if isinstance(labels, Mapping) else dict.fromkeys(labels)
    return {
        str(name): " ".join((text or str(name).replace("_", " ")).split())
        for name, text in given.items()
    }


def _problems(texts: Mapping[str, str]) -> dict[str, str]:
    """For each label whose text cannot tell it from the others, the reason."""
    by_text = defaultdict(list)
    for name, text in texts.items():
        by_text[text.casefold()].append(name)
    problems: dict[str, str] = {}
    for text, names in by_text.items():
        if _NUMBERED.fullmatch(text) or not _WORD.search(text):
            problems |= dict.fromkeys(names, "say nothing about a document")
        elif len(names) > 1:
            problems |= dict.fromkeys(names, "are the same")
    return problems


def usable_descriptions(texts: Mapping[str, str], known: Collection[str]) -> list[str]:
    """Return each label's text, or "" if it is useless.

    Only a `known` label can do without one: it has labelled rows, or is in the extended model.
    """
    problems = _problems(texts)
    for reason in dict.fromkeys(problems.values()):
        names = [name for name in problems if problems[name] == reason]
        message = f"In data.labels, the names or descriptions of {listing(names, 10)} {reason}"
        if any(name not in known for name in names):
            raise InputError(
                f"{message}. Describe each label in its own words, as in "
                f"{{{names[0]}: complaints about delivery}}, or label some of its rows."
            )
        logger.warning("%s, so they are not used.", message)
    return ["" if name in problems else text for name, text in texts.items()]


def named_task(
    task_class: type[Task], values: Sequence[Any], cells: Sequence[Any], ids: Sequence[Any]
) -> Task:
    """Make the task whose labels are `values`, and check the labelled rows' `cells` against it."""
    if not task_class.has_classes:
        raise InputError(f"data.labels needs classes, and this task is {task_class.name}.")
    if len(values) < (1 if task_class.several_labels else 2):
        raise InputError(
            "data.labels needs two labels or more. To look for one label, set data.task to "
            "multi_label."
        )
    task = task_class(list(values))
    for row, cell in zip(ids, task.read(cells, ids), strict=True):
        for label in as_list(cell):
            if str(label) not in task.numbering:
                problem = unknown("label", str(label), task.names)
                raise InputError(f"Row {row} has a label that data.labels lacks. {problem}")
    return task
