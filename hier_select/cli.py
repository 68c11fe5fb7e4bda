"""The command line. It parses the arguments, and then imports only the command that runs."""

import argparse
import io
import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeAlias

from .output.escaping import printable
from .runtime.selection import parse_top_k
from .utils.errors import InputError
from .utils.processes import tune_allocator

_Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

RECIPE_HELP = (
    "Any recipe key is also a flag, as in --data.path reviews.csv --training.output_dir out "
    "--model.sentence_pooling.k 2. A wrong key lists the right ones; see also docs/reference.md."
)
_TAKE_DATA_KEYS = ("review", "label")
# Each command's module and function. Only the one that runs is imported.
_COMMANDS = {
    "train": (".training.train", "train"),
    "cross-validate": (".training.cross_validation", "cross_validate"),
    "evaluate": (".api", "evaluate"),
    "predict": (".api", "predict_command"),
    "export": (".export.command", "export"),
    "serve": (".serve", "serve"),
    "review": (".review.command", "review"),
    "label": (".llm.command", "label_command"),
    "bags train": (".bags.commands", "train"),
    "bags cross-validate": (".bags.commands", "cross_validate"),
    "bags evaluate": (".bags.commands", "evaluate_command"),
    "bags predict": (".bags.commands", "predict_command"),
}


def _command(parent: _Commands, name: str, text: str, takes: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = parent.add_parser(
        name, help=text, description=text, allow_abbrev=False
    )
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers a pooling, an encoder or a format of your own",
    )
    if takes == "recipe":
        parser.epilog = RECIPE_HELP
        parser.add_argument("recipe", nargs="?", metavar="RECIPE.yaml")
        return parser
    if takes == "nothing":
        return parser
    parser.add_argument("model", metavar="MODEL", help="a model folder, a checkpoint or a Hub id")
    if takes == "model":
        return parser
    parser.add_argument("data", metavar="DATA", help=takes)
    parser.add_argument("--encoding", default="utf-8", help="of text files (default: utf-8)")
    return parser


def _add_device(parser: argparse.ArgumentParser) -> None:
    text = "for any neural part (default: cuda if there is one, or else cpu)"
    parser.add_argument("--device", choices=("cpu", "cuda", "mps"), help=text)


def _add_int8(parser: argparse.ArgumentParser) -> None:
    text = "run a pretrained encoder in 8 bits: about twice as fast, with slightly other scores"
    parser.add_argument("--int8", action="store_true", help=text)


class _LabelNames(argparse.Action):
    """Takes names as several words, or as one list with commas."""

    def __call__(self, _: object, found: argparse.Namespace, words: Any, *__: object) -> None:
        words = words[0].strip("[]").split(",") if len(words) == 1 else words
        found.labels = [name.strip() for name in words if name.strip()]


def _document_command(parent: _Commands, name: str, text: str) -> argparse.ArgumentParser:
    parser = _command(parent, name, text, "a file, a folder, a Hub id, or - for standard input")
    parser.add_argument("--split", default="test", help="if DATA has several (default: test)")
    parser.add_argument("--text-column", action="append", help="repeat it to join several")
    parser.add_argument("--file-column", help="paths of PDF, Word or other files, in place of text")
    parser.add_argument("--label-column", action="append", help="repeat it for 0/1 columns")
    parser.add_argument("--query-column", help="the questions (default: as in training)")
    for flag in ("--name", "--revision", "--data-dir"):
        parser.add_argument(flag, help="of a Hub data set (default: as in training)")
    parser.add_argument("--min-score", type=float, help="below this score, an answer abstains")
    _add_device(parser)
    parser.add_argument(
        "--top-k", type=parse_top_k, metavar="N_OR_SHARE", help="sentences to select: 3, 0.3 or all"
    )
    return parser


def _bag_command(parent: _Commands, name: str, text: str) -> argparse.ArgumentParser:
    parser = _command(parent, name, text, "a file, a folder of feature files or a data set's name")
    parser.add_argument(
        "--features-dir", metavar="FOLDER", help="one feature file for each bag that DATA lists"
    )
    parser.add_argument("--label-column", help="default: the one used in training")
    parser.add_argument("--bag-column", help="default: the one used in training")
    parser.add_argument(
        "--top-k", type=parse_top_k, metavar="N_OR_SHARE", help="instances to select: 3, 0.3 or all"
    )
    return parser


def _add_output(parser: argparse.ArgumentParser, formats: str) -> None:
    parser.add_argument("--output", metavar="FILE", help="default: standard output")
    parser.add_argument("--format", help=f"{formats} (default: by FILE's ending)")


def _add_address(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="any other address needs a token")
    parser.add_argument("--port", type=int, default=port, help="0 takes any (default: %(default)s)")


def _add_review(commands: _Commands) -> None:
    text = "Label documents in the browser, while a model learns from the decisions."
    parser = _command(commands, "review", text, "nothing")
    parser.epilog = "Recipe keys say how to read DATA, as in --data.text_column body."
    parser.add_argument("data", nargs="?", metavar="DATA", help="a table, or a folder of files")
    parser.add_argument("--project", required=True, metavar="FOLDER", help="it keeps the decisions")
    parser.add_argument("--labels", nargs="+", action=_LabelNames, default=[], metavar="NAME")
    parser.add_argument("--model", metavar="MODEL", help="a model to start from")
    parser.add_argument(
        "--question", action="append", default=[], dest="questions", help="ask it of each document"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    _add_device(parser)
    _add_int8(parser)
    _add_address(parser, 8765)


def _add_label(commands: _Commands) -> None:
    parser = _command(commands, "label", "Have an LLM label documents, with quotes.", "nothing")
    parser.epilog = "Recipe keys say how to read DATA, as in --data.text_column body."
    parser.add_argument("data", nargs="?", metavar="DATA", help="a table, or a folder of files")
    parser.add_argument("--recipe", metavar="FILE", help="a recipe whose data keys to use")
    parser.add_argument("--labels", nargs="+", action=_LabelNames, default=[], metavar="NAME")
    parser.add_argument(
        "--question", action="append", default=[], dest="questions", help="ask it of each document"
    )
    parser.add_argument("--llm", required=True, metavar="MODEL", help="its name on the server")
    parser.add_argument(
        "--llm-url", required=True, metavar="URL", help="such as http://localhost:11434/v1"
    )
    parser.add_argument(
        "--output", required=True, metavar="FILE", help="answers are kept beside it"
    )
    parser.add_argument("--format", help="jsonl, csv, xlsx, parquet, html or text")
    parser.add_argument("--html", metavar="FILE", help="also write a page for reviewing")
    parser.add_argument("--rows", type=int, metavar="N", help="label only the N that teach most")
    parser.add_argument(
        "--max-prompt-tokens", type=int, default=3000, help="a longer document is shortlisted"
    )
    parser.add_argument("--concurrency", type=int, default=4, help="requests at a time")
    parser.add_argument("--model", help="a trained model, whose selector helps to shortlist")
    parser.add_argument("--dry-run", action="store_true", help="print the estimate; send nothing")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hier-select",
        description="Classify documents, and get the sentences each answer was computed from.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    _add_device(_command(commands, "train", "Train a document model.", "recipe"))
    text = "Score a recipe on folds of its training rows."
    folds = _command(commands, "cross-validate", text, "recipe")
    _add_device(folds)
    folds.add_argument("--output", metavar="FILE", help="write each row's held-out record")
    folds.add_argument("--format", help="of --output (default: by FILE's ending)")
    folds.add_argument("--html", metavar="FILE", help="write a page of the likeliest wrong labels")

    evaluate = _document_command(commands, "evaluate", "Score a model on labelled documents.")
    evaluate.add_argument("--rationales", action="store_true", help="score the rationales too")
    evaluate.add_argument("--rationale-column", help="gold spans (default: as in training)")
    evaluate.add_argument(
        "--independent",
        action="store_true",
        help="also have a TF-IDF classifier, trained on DATA's train split, read the rationales",
    )
    evaluate.add_argument(
        "--metric",
        dest="metrics",
        action="append",
        metavar="NAME",
        help="a module of the evaluate library, by its name or folder; repeat it for several",
    )
    evaluate.add_argument(
        "--target-accuracy",
        type=float,
        metavar="P",
        help="certify a --min-score at which this share of the answers is right, such as 0.95",
    )
    evaluate.add_argument("--against", metavar="MODEL", help="compare with another model")
    evaluate.add_argument("--by", metavar="COLUMN", help="also give the figure for each group")
    evaluate.add_argument("--html", metavar="FILE", help="with --against, the rows that changed")

    predict = _document_command(commands, "predict", "Write a label and a rationale for each row.")
    _add_output(predict, "jsonl, csv, xlsx, parquet, html, eraser or text")
    predict.add_argument("--html", metavar="FILE", help="also write a page for reviewing")
    predict.add_argument(
        "--highlight", metavar="FOLDER", help="also copy each PDF, with its evidence highlighted"
    )
    predict.add_argument(
        "--all-sentences",
        action="store_true",
        help="every given sentence is selected, as when giving a rationale back",
    )
    predict.add_argument("--unselected", action="store_true", help="list the other sentences too")
    predict.add_argument("--keep", action="append", metavar="COLUMN", help="carry an input column")
    _add_int8(predict)

    export = _command(commands, "export", "Write a package that predicts without torch.", "model")
    export.add_argument("out", metavar="OUT", help="a folder for the project")
    export.add_argument("--name", default="hier_select_model", help="what users will import")
    export.add_argument("--int8", action="store_true", help="round the weights to 8 bits")

    serve = _command(commands, "serve", "Return a document model's records over HTTP.", "model")
    serve.add_argument("--min-score", type=float, help="for requests that give none")
    _add_device(serve)
    _add_int8(serve)
    _add_address(serve, 8000)
    _add_review(commands)
    _add_label(commands)

    bags = commands.add_parser("bags", help="The same for bags of feature vectors.")
    actions = bags.add_subparsers(dest="action", required=True)
    _command(actions, "train", "Train a bag model.", "recipe")
    _command(actions, "cross-validate", "Repeated stratified cross-validation.", "recipe")
    evaluate = _bag_command(actions, "evaluate", "Score a model on labelled bags.")
    evaluate.add_argument("--label-separator", help="between a bag's several labels")
    evaluate.add_argument("--instance-label-column", help="above 0 for a key instance")
    predict = _bag_command(actions, "predict", "Write a label and key instances for each bag.")
    _add_output(predict, "jsonl, csv or parquet")
    return parser


def _split_flags(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Extracts `--section.key VALUE` and `--section.key=VALUE`."""
    rest, flags, paths, pending = [], {}, [], list(words)
    while pending:
        word = pending.pop(0)
        if not re.match(r"--\w+\.", word):
            rest.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        if not equals:
            value = pending.pop(0) if pending and not pending[0].startswith("--") else "true"
        name = name.replace("-", "_")
        if name == "data.path":  # If it is repeated, the rows of every path are read.
            paths.append(value)
            value = json.dumps(paths, ensure_ascii=False) if paths[1:] else value
        flags[name] = value
    return rest, flags


def _import(name: str) -> None:
    """A module in the working folder is found too, as it is under `python -m`."""
    folder, module = Path.cwd(), name
    if name.endswith(".py"):
        folder, module = Path(name).absolute().parent, Path(name).stem
    sys.path.insert(0, str(folder))
    try:
        import_module(module)
    except ImportError as error:
        raise InputError(f"Could not import {name}: {error}.") from None
    finally:
        sys.path.remove(str(folder))


def _run(options: dict[str, Any], flags: dict[str, str], out: IO[str]) -> dict[str, Any] | None:
    tune_allocator()
    for module in options.pop("modules"):
        _import(module)
    command = " ".join(filter(None, (options.pop("command"), options.pop("action", None))))
    home, name = _COMMANDS[command]
    function = getattr(import_module(home, __package__), name)
    if ("recipe" in options or command == "review") and (device := options.pop("device", None)):
        flags["training.device"] = device
    if "recipe" in options and command not in _TAKE_DATA_KEYS:
        from .recipe import read_sections
        from .utils.options import RawFlag
        from .utils.processes import in_command

        typed = {key: RawFlag(value) for key, value in flags.items()}
        with in_command():
            return function(read_sections(options.pop("recipe"), typed), **options)
    if command in _TAKE_DATA_KEYS:
        options["flags"] = flags
    return function(**options, stdout=out) if "output" in options else function(**options)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    words, flags = _split_flags(sys.argv[1:] if argv is None else argv)
    options = vars(parser.parse_args(words))
    if flags and "recipe" not in options and options["command"] not in _TAKE_DATA_KEYS:
        parser.error(f"--{next(iter(flags))} is a recipe key, and this command takes no recipe")
    logger, handler, out = logging.getLogger("hier_select"), logging.StreamHandler(), sys.stdout
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(sys.stderr):  # Libraries must not print into the result.
            result = _run(options, flags, out)
        if result is not None and os.environ.get("RANK", "0") == "0":
            print(json.dumps(result), file=out)
    except BrokenPipeError:  # The next command, such as `head`, closed the pipe.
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
