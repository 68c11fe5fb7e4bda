"""`label` has an LLM label documents, and gives records whose quotes are really in them."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.columns import as_names
from ..data.named_labels import BlankIsUnlabelled, descriptions_of, named_task
from ..data.settings import DataSettings
from ..data.source import Source
from ..data.tasks import TASKS
from ..data.tasks.classification import Classification
from ..data.tasks.column import as_classes
from ..model import Model, load
from ..output.writers import FilePath, choose_format
from ..recipe import RecipeSource, read_sections
from ..runtime.examples import Example
from ..runtime.fields.spec import parse_fields
from ..utils.atomic import refuse_same_file
from ..utils.errors import InputError, listing, unknown
from ..utils.options import RawFlag
from .client import ChatClient
from .job import LabellingJob
from .questionnaire import Questionnaire
from .records import Labeller, LlmRecords
from .store import AnswerStore

logger = logging.getLogger(__name__)

DEFAULT_ANSWERS = ["yes", "no", "not mentioned"]  # For questions, if no labels are named.
MAX_CONCURRENCY = 256
# A recipe may have these for `train`. Here they would do nothing.
_TRAINING_KEYS = {"corrections", "validation_share", "max_train_samples", "max_test_samples"}


def _settings(recipe: RecipeSource, keys: Mapping[str, Any]) -> DataSettings:
    """The recipe's data section, with `keys` in place of its own."""
    usable = DataSettings.model_fields.keys() - _TRAINING_KEYS
    for key in keys.keys() - usable:
        raise unknown("data key for label", key, sorted(usable))
    flags = {f"data.{key}": value for key, value in keys.items()}
    return DataSettings.parse(read_sections(recipe, flags)["data"], "data")


def _questionnaire(data: DataSettings, has_questions: bool, model: Model | None) -> Questionnaire:
    labels, kind = data.labels, TASKS[data.task or Classification.name]
    fields = parse_fields(data.fields) if data.fields else []
    if model and not (labels or fields):
        labels, kind = [*model.task.names], TASKS[data.task or model.task.name]
        fields = model.fields.specs if model.fields else []
    labels = labels or [*DEFAULT_ANSWERS] * has_questions
    if not (labels or fields):
        raise InputError("Say what to ask, with --labels, --question or data.fields.")
    if fields and has_questions:
        raise InputError("Questions and data.fields need a run each. A field can have a question.")
    task = named_task(kind, as_classes(list(labels)), [], []) if labels else None
    texts = descriptions_of(labels).values()
    descriptions = dict(zip(task.names if task else [], texts, strict=True))
    return Questionnaire(
        task, descriptions, fields, data.text_options(), has_questions, data.language
    )


def _read(source: Source, questions: Sequence[str]) -> list[Example]:
    source = replace(source, columns=BlankIsUnlabelled(**vars(source.columns)))
    # An earlier model's label is about to be replaced, and must not pass for a person's.
    examples = [
        row._replace(label=None, cells=None, model_labelled=False) if row.model_labelled else row
        for row in source.examples(source.main_split("labelled"))
    ]
    if not questions:
        return examples
    # A label in the data does not say which question it answers.
    return [
        row._replace(document=row.document._replace(query=question), label=None)
        for row in examples
        for question in questions
    ]


def _check_outputs(
    inputs: Sequence[object], output: FilePath | None, html: FilePath | None
) -> None:
    """Refuse a bad output now, and not after the answers are paid for."""
    paths = [Path(name).resolve() for name in inputs if isinstance(name, str | os.PathLike)]
    refuse_same_file(paths, output, html)
    for path in (Path(name).resolve() for name in (output, html) if name):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        for folder in filter(path.is_relative_to, paths):
            raise InputError(f"Put {path.name} outside {folder}, or it would be read as data.")


def _answers_file(output: FilePath | None) -> Path | None:
    """Outputs that differ only in their format share one. A pipe or a device has none."""
    if not output or (os.path.exists(output) and not os.path.isfile(output)):
        return None
    return Path(output).with_name(f".{Path(output).stem}.answers")


def _report(records: LlmRecords, client: ChatClient) -> None:
    failed = [record for record in records if not record["model_labelled"]]
    logger.info("Model-labelled rows: %d of %d.", len(records) - len(failed), len(records))
    for reason, count in Counter(record["warning"] for record in failed).most_common(5):
        ids = listing((record["id"] for record in failed if record["warning"] == reason), 3)
        logger.warning("Rows without an answer: %d (%s). %s", count, ids, reason)
    if not client.has_counted:
        logger.warning("%s does not count tokens, so a cut prompt would go unnoticed.", client.host)
    if known := sum(record.example.label is not None for record in records):
        logger.warning(
            "%d of these rows have a person's label in the data, and the output has the LLM's. To "
            "train with the person's, give the output as data.corrections.",
            known,
        )


def label(
    data: object = None,
    *,
    llm: str,
    llm_url: str,
    labels: Sequence[str | int] | Mapping[str | int, str | None] | None = None,
    questions: Sequence[str] = (),
    recipe: RecipeSource = None,
    output: FilePath | None = None,
    format: str | None = None,
    html: FilePath | None = None,
    rows: int | None = None,
    max_prompt_tokens: int = 3000,
    concurrency: int = 4,
    model: Model | FilePath | None = None,
    dry_run: bool = False,
    **data_keys: Any,
) -> LlmRecords:
    """Have an LLM label documents, and return model-labelled records with verbatim quotes.

    The documents' text goes to `llm_url`. A key is taken from the variable `OPENAI_API_KEY`.

    Args:
        data: As for `predict`. By default, the recipe's `data.path`.
        llm: The model's name on its server.
        llm_url: An OpenAI-compatible server, such as "http://localhost:11434/v1".
        labels: Their names, or a mapping from names to descriptions.
        questions: Each is asked of every document. `labels` are then the possible answers.
        recipe: A YAML file or a dict, of which the `data` section is used.
        output: A file for the records. `train` and `review` take a `.jsonl` one. Each answer is
            also kept beside it at once, so that another run pays only for what is missing.
        format: The name of an output format, in place of the ending of `output`.
        html: A file to save the review page in.
        rows: Labels only this many rows, chosen to teach a model the most.
        max_prompt_tokens: A document that needs more is cut down to a shortlist of sentences.
        concurrency: How many requests may be waiting at once.
        model: A trained model, whose selector then makes the shortlists.
        dry_run: Only says what would be sent, and returns no records.
        **data_keys: Keys of a recipe's `data` section, such as `task`, `fields` or `text_column`.

    Example:
        hier_select.label(
            "messages.csv",
            labels=["Billing", "Delivery"],
            llm="qwen3:8b",
            llm_url="http://localhost:11434/v1",
            output="labels.jsonl",
        )
    """
    questions = [questions] if isinstance(questions, str) else list(dict.fromkeys(questions))
    settings = _settings(recipe, data_keys | ({} if labels is None else {"labels": labels}))
    if not all(map(str.strip, [llm or "", *questions])):
        raise InputError("Neither --llm nor a --question can be empty.")
    if questions and settings.query_column:
        raise InputError("Give --question or data.query_column, and not both.")
    if not 1 <= concurrency <= MAX_CONCURRENCY or (rows is not None and rows < 1):
        raise InputError(f"--rows is 1 or more, and --concurrency is 1 to {MAX_CONCURRENCY}.")
    ranker = None if model is None else load(model)
    if not isinstance(ranker, Model | None):
        raise InputError("--model takes a document model, and this is a model of bags.")
    if ranker and bool(ranker.config.query_column) != bool(questions or settings.query_column):
        raise InputError("--model must take questions if this run has them, and only then.")
    questionnaire = _questionnaire(settings, bool(questions or settings.query_column), ranker)
    source = Source.for_training(settings, data, with_gold=False)
    is_files = isinstance(data, list) and all(isinstance(item, os.PathLike) for item in data)
    inputs: Sequence[object] = data if isinstance(data, list) and is_files else [data]
    if data is None:
        inputs = as_names(settings.path or [])
    _check_outputs(inputs, output, html)
    if output:
        choose_format(output, format)
    kept = _answers_file(output or html)
    if dry_run and kept and not kept.exists():
        kept = None

    with closing(ChatClient(llm_url or "", llm)) as client, closing(AnswerStore(kept)) as store:
        job = LabellingJob(questionnaire, client, store, max_prompt_tokens, ranker)
        job.plan(_read(source, questions), rows)
        summary = job.announce(dry_run)
        outcomes = {} if dry_run else job.run(concurrency)

    labeller = Labeller(llm, questionnaire, settings.group_column)
    records = LlmRecords([labeller.record(*outcome) for outcome in outcomes.values()], labeller)
    if hasattr(data, "iloc"):
        for position, record in zip(outcomes, records, strict=True):
            record.source_index = getattr(data, "index", None), position // max(1, len(questions))
    records.summary = summary
    if dry_run:
        return records
    records.summary |= {
        "failed": sum(not record["model_labelled"] for record in records),
        "shortlisted": sum(record["shortlisted"] for record in records),
        "prompt_tokens": client.prompt_tokens,
        "reply_tokens": client.reply_tokens,
    }
    _report(records, client)
    if output:
        records.save(output, format)
    if html:
        records.save(html, "html")
    return records


def label_command(
    labels: Sequence[str], flags: Mapping[str, str], **options: Any
) -> dict[str, Any]:
    """Run `hier-select label`. `flags` are its recipe keys, and `options` are `label`'s."""
    options.pop("stdout", None)
    if not (options["output"] or options["html"] or options["dry_run"]):
        raise InputError("Say where the labels go, as in --output labels.jsonl.")
    if others := [name for name in flags if not name.startswith("data.")]:
        raise InputError(f"label takes a recipe's data keys, and no --{others[0]}.")
    keys: dict[str, Any] = read_sections(None, {k: RawFlag(v) for k, v in flags.items()})["data"]
    if labels:
        keys["labels"] = labels
    return label(**options, **keys).summary | {"output": options["output"]}
