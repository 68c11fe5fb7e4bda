"""Records for a project's rows, with or without a model."""

from collections.abc import Sequence

from ..linear.model import NOT_CALIBRATED
from ..output.records import Record
from ..runtime.examples import Example, example_batches
from ..runtime.text.sentences import split_sentences, visible
from .project import Project
from .snapshot import Snapshot


def blank_record(project: Project, example: Example) -> Record:
    """The record of a row that no model has answered. All of its sentences are unselected."""
    document, options = example.document, project.text_options
    normalised, spans = split_sentences(document, options)
    sentences = [normalised.original_span(*span) for span in spans]
    record = Record(
        id=example.id,
        query=document.query,
        label=None,
        score=None,
        probabilities={},
        rationale=[],
        unselected=[{"index": n, "start": a, "end": b} for n, (a, b) in enumerate(sentences)],
        warning=example.error or " ".join(example.file.warnings if example.file else ()) or None,
    )
    record.text = visible(document.text, options.backslash_escapes and document.may_have_escapes)
    record.example = example
    return record


def model_records(
    project: Project, snapshot: Snapshot, examples: Sequence[Example], unselected: bool = True
) -> list[Record]:
    explainer = snapshot.named_as(project.task)
    batches = example_batches(examples)
    records = [own for batch in batches for own in explainer.batch_records(batch, unselected)]
    for record in records:  # The page says this once, and not on every row.
        record["warning"] = (record["warning"] or "").replace(NOT_CALIBRATED, "").strip() or None
    return records
