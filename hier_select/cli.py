"""The command line. Only argument parsing lives here; torch is imported after it."""

import argparse
import io
import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from .errors import InputError
from .plain import printable

RECIPE_HELP = (
    "Any recipe key is also a flag, as in --data.path reviews.csv --training.output_dir out "
    "--model.sentence_pooling.k 2. A wrong key lists the right ones; see also docs/recipes.md."
)


def _top_k(text: str) -> float | str:
    if text == "all":
        return text
    return int(text) if text.isdigit() else float(text)


def _command(parent: Any, name: str, text: str, takes: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = parent.add_parser(
        name, help=text, description=text, allow_abbrev=False
    )
    if takes == "recipe":
        parser.epilog = RECIPE_HELP
        parser.add_argument("recipe", nargs="?", metavar="RECIPE.yaml")
        return parser
    parser.add_argument("model", metavar="MODEL", help="a model folder, a checkpoint or a Hub id")
    parser.add_argument("data", metavar="DATA", help=takes)
    parser.add_argument("--encoding", default="utf-8", help="of text files (default: utf-8)")
    parser.add_argument("--label-column", help="default: the one used in training")
    return parser


def _document_command(parent: Any, name: str, text: str) -> argparse.ArgumentParser:
    parser = _command(parent, name, text, "a file, a folder, a Hub id, or - for standard input")
    parser.add_argument("--split", default="test", help="if DATA has several (default: test)")
    parser.add_argument("--text-column", action="append", help="repeat it to join several")
    parser.add_argument("--revision", help="of a Hub data set")
    parser.add_argument("--data-dir", help="of a Hub data set")
    parser.add_argument(
        "--top-k", type=_top_k, metavar="N_OR_SHARE", help="sentences to select: 3, 0.3 or all"
    )
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hier-select",
        description="Classify documents, and get the sentences each answer was computed from.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    _command(commands, "train", "Train a document model.", "recipe")

    evaluate = _document_command(commands, "evaluate", "Score a model on labelled documents.")
    evaluate.add_argument("--rationales", action="store_true", help="score the rationales too")
    evaluate.add_argument("--rationale-column", default="rationales", help="people's spans")
    evaluate.add_argument(
        "--independent",
        action="store_true",
        help="also have a TF-IDF classifier, trained on DATA's train split, read the rationales",
    )

    predict = _document_command(commands, "predict", "Write a label and a rationale for each row.")
    predict.add_argument(
        "--output", metavar="FILE", help=".jsonl, .csv or .parquet (default: standard output)"
    )
    predict.add_argument(
        "--format",
        choices=["jsonl", "csv", "parquet", "eraser", "text"],
        help="default: by FILE's ending",
    )
    predict.add_argument("--html", metavar="FILE", help="also write a page for reviewing")
    predict.add_argument(
        "--all-sentences",
        action="store_true",
        help="every given sentence is selected, as when giving a rationale back",
    )
    predict.add_argument("--unselected", action="store_true", help="list the other sentences too")

    bags = commands.add_parser("bags", help="The same for bags of feature vectors.")
    actions = bags.add_subparsers(dest="action", required=True)
    _command(actions, "train", "Train a bag model.", "recipe")
    _command(actions, "cross-validate", "Repeated stratified cross-validation.", "recipe")
    predict = _command(
        actions,
        "predict",
        "Write a label and key instances for each bag.",
        "a file or a data set's name",
    )
    predict.add_argument("--output", metavar="FILE", help="JSON Lines (default: standard output)")
    predict.add_argument("--bag-column", help="default: the one used in training")
    return parser


def _split_flags(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--section.key VALUE` and `--section.key=VALUE`."""
    rest, flags, pending = [], {}, list(words)
    while pending:
        word = pending.pop(0)
        if not re.match(r"--\w+\.", word):
            rest.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        if not equals:
            value = pending.pop(0) if pending and not pending[0].startswith("--") else "true"
        flags[name.replace("-", "_")] = value
    return rest, flags


def _run(options: dict[str, Any], flags: dict[str, str], out: Any) -> dict[str, Any] | None:
    from .options import Typed
    from .process import tune_process
    from .recipe import read_sections

    command = (options.pop("command"), options.pop("action", None))
    sections = read_sections(
        options.get("recipe"), {key: Typed(value) for key, value in flags.items()}
    )
    tune_process()
    if command == ("train", None):
        from .training.run import train

        return train(sections)
    if command == ("evaluate", None):
        from .rationales.evaluation import evaluate

        return evaluate(**options)
    if command == ("predict", None):
        from .rationales.predict import predict

        return predict(**options, stdout=out)
    from .bags import commands

    if command[1] == "predict":
        return commands.predict(**options, stdout=out)
    return commands.train(sections) if command[1] == "train" else commands.cross_validate(sections)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    words, flags = _split_flags(sys.argv[1:] if argv is None else argv)
    options = vars(parser.parse_args(words))
    if flags and "recipe" not in options:
        parser.error(f"--{next(iter(flags))} is a recipe key, and this command takes no recipe")
    logger, handler, out = logging.getLogger("hier_select"), logging.StreamHandler(), sys.stdout
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(sys.stderr):  # Whatever a library prints is no part of the result.
            result = _run(options, flags, out)
        if result is not None and os.environ.get("RANK", "0") == "0":
            print(json.dumps(result), file=out)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        return 141
    except (InputError, OSError) as error:
        logger.error("error: %s", error)
        return 2
    except KeyboardInterrupt:
        logger.error("Interrupted. What was already saved is whole.")
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
