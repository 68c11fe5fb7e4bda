"""Models from the labels' names, beside their baselines: the tables of docs/label-names.md.

python -m benchmarks.label_names DATA PART... --cache FOLDER [--corpora ...] [--systems ...]

DATA has a folder for each corpus, with train.parquet and test.parquet. A model trains on rows of
the first, and is scored on the second. The part `speed` takes no cache, and prints CPU seconds.
"""

import argparse
import logging
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

if TYPE_CHECKING:  # SetFit runs in an environment that lacks the package.
    from hier_select.linear.preparation import Start
    from hier_select.model import Model
    from hier_select.runtime.text.encoder import Encoded

CORPORA = ("ag_news", "bbc_news", "banking77", "ledgar_1k")
DRAWS = 3
PLAIN_C = 10  # scikit-learn's 1 underfits vectors of norm 1, and would be too easy to beat.
SETFIT_STEPS = 40  # Of 16 pairs each. SetFit's default, every pair once, is too slow on one core.
MIX_ROWS, MIX_LABELLED, UNRELATED_LABEL = 1000, 40, "Cooking"
SHORT = 45_000  # Characters.
UNLABELLED_DOCUMENTS = {"cuad": 40, "unfair_tos": 20, "hoc": 250}  # The first short ones.
NEW_LABEL_ROWS, TIMED_CONTRACTS = 8, 25


@cache
def encoder() -> "Start":
    from hier_select.recipe import Recipe
    from hier_select.training.label_names import with_sentence_encoder

    return with_sentence_encoder(Recipe.parse({"data": {}, "model": {}, "training": {}}), None)


def vectors_of(texts: Any) -> np.ndarray:
    """The unit mean of each text's sentence embeddings."""
    from hier_select.runtime.engine import flat
    from hier_select.runtime.ngram_engine import document_embeddings
    from hier_select.runtime.ragged import split

    ids, sentence_lengths, lengths = flat(encoder().encoder.encode(list(texts)))
    return document_embeddings(encoder().embedder.embed(split(ids, sentence_lengths))[0], lengths)


def _short_reviews(rows: pd.DataFrame) -> pd.DataFrame:
    """A sample of IMDB that is quick to encode, with names for its classes."""
    rows = rows.sample(frac=1, random_state=0)
    rows = rows[rows["text"].str.len() < 900][:400].reset_index(drop=True)
    return rows[["text"]].assign(label=rows["label"].map({0: "negative", 1: "positive"}))


@dataclass(eq=False)
class Data:
    train: pd.DataFrame
    test: pd.DataFrame
    names: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Data":
        train, test = (pd.read_parquet(folder / f"{split}.parquet") for split in ("train", "test"))
        if folder.name == "imdb":
            train, test = _short_reviews(train), _short_reviews(test)
        listed = folder / "labels.txt"
        names = sorted(set(train["label"].explode().dropna()))
        return cls(
            train, test, listed.read_text("utf-8").splitlines() if listed.exists() else names
        )

    def draw(self, rows: str, seed: int) -> pd.Series:
        """A mask of the training rows that keep their label. A small class keeps all of its own."""
        places = self.train.sample(frac=1, random_state=seed).groupby("label").cumcount()
        return places.sort_index() < (np.inf if rows == "all" else int(rows))

    def mix(self, shares: pd.Series) -> tuple[pd.DataFrame, np.ndarray]:
        """Training rows in which the classes have these shares, and test rows' weights to match."""
        size = min(MIX_ROWS, (self.train["label"].value_counts() / shares).min())
        rows = self.train.sample(frac=1, random_state=0)
        rows = rows[rows.groupby("label").cumcount() < rows["label"].map(size * shares).round()]
        weights = self.test["label"].map(shares / self.test["label"].value_counts())
        return rows.sample(frac=1, random_state=1), weights.to_numpy()

    @cached_property
    def test_vectors(self) -> np.ndarray:
        return vectors_of(self.test["text"])

    @cached_property
    def test_tokens(self) -> "list[Encoded]":
        return encoder().encoder.encode(list(self.test["text"]))

    def nearest_names(self, names: list[str]) -> np.ndarray:
        return np.array(names)[(self.test_vectors @ vectors_of(names).T).argmax(axis=1)]

    def logits(self, model: "Model") -> np.ndarray:
        if model.is_plain_ngrams:
            return model.engine.run(model.encoder.encode(list(self.test["text"]))).logits
        return model.engine.run(self.test_tokens).logits

    def is_right(self, predicted: Any) -> np.ndarray:
        if hasattr(predicted, "engine"):
            predicted = predicted.task.labels_of(self.logits(predicted))
        return np.asarray(predicted) == self.test["label"].to_numpy()

    def accuracy(self, predicted: Any, weights: np.ndarray | None = None) -> float:
        """In percent. `predicted` is a model, or its labels for the test rows."""
        return 100 * float(np.average(self.is_right(predicted), weights=weights))


def fitted(
    rows: pd.DataFrame, start: "Model | None" = None, distill: bool = False, **data: Any
) -> "Model":
    """The model that `train` would save, without the folds that only calibrate it."""
    from hier_select.recipe import Recipe
    from hier_select.training.specs import choose_spec, fit
    from hier_select.training.starting_points import FitOptions
    from hier_select.training.train import splits_of

    model, run = {"distill": True} if distill else {}, {"disable_tqdm": True, "seed": 0}
    spec = choose_spec(Recipe.parse({"data": data, "model": model, "training": run}))
    options = FitOptions(sentence_encoder=encoder() if "labels" in data else None, validate=False)
    with tempfile.TemporaryDirectory() as folder:
        splits = splits_of(spec.recipe, {"train": rows}, 0, Path(folder))
        return fit(spec, splits, start, options).model


def labelled_where(rows: pd.DataFrame, mask: Any) -> pd.DataFrame:
    return rows.assign(label=rows["label"].where(mask))


def plain(data: Data, labelled: pd.Series) -> np.ndarray:
    """The nearest name if no row has a label, and otherwise logistic regression."""
    from sklearn.linear_model import LogisticRegression

    if not labelled.any():
        return data.nearest_names(data.names)
    model, rows = LogisticRegression(C=PLAIN_C, max_iter=300), data.train[labelled]
    return model.fit(vectors_of(rows["text"]), rows["label"]).predict(data.test_vectors)


def svm(data: Data, labelled: pd.Series) -> np.ndarray:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    rows = data.train[labelled]
    words = TfidfVectorizer(sublinear_tf=True, min_df=1 if len(rows) <= 200 else 2)
    model = make_pipeline(words, LinearSVC(class_weight="balanced", random_state=0))
    return model.fit(rows["text"], rows["label"]).predict(data.test["text"])


def setfit(data: Data, labelled: pd.Series) -> Any:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    rows = Dataset.from_dict(data.train[labelled][["text", "label"]].to_dict("list"))
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "report_to": "none", "seed": 0}
        arguments = TrainingArguments(folder, max_steps=SETFIT_STEPS, **options)
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    return model.predict(list(data.test["text"]))


def names(data: Data, labelled: pd.Series, distill: bool = False) -> "Model":
    return fitted(labelled_where(data.train, labelled), None, distill, labels=data.names)


# Each system, and the numbers of labelled rows a class that it is run with.
SYSTEMS: dict[str, tuple[Callable[[Data, pd.Series], Any], tuple[str, ...]]] = {
    "names": (names, ("0", "8", "all")),
    "distilled": (lambda data, mask: names(data, mask, distill=True), ("0",)),
    "plain": (plain, ("0", "8", "all")),
    "svm": (svm, ("8",)),
    "setfit": (setfit, ("8",)),
}


def even(options: argparse.Namespace) -> None:
    """Each corpus as it is, by the number of labelled rows a class."""
    for corpus in options.corpora or CORPORA:
        data = Data.read(options.data / corpus)
        for name in options.systems:
            system, counts = SYSTEMS[name]
            for rows in counts:
                seeds = range(1 if rows in ("0", "all") or name == "setfit" else DRAWS)
                found = [system(data, data.draw(rows, seed)) for seed in seeds]
                line = f"{corpus}, {name}, {rows} rows: {np.mean([*map(data.accuracy, found)]):.1f}"
                if (name, rows) == ("names", "0"):
                    line += f". {_scores(data, found[0], options.data)}"
                print(line, flush=True)


def _scores(data: Data, model: "Model", root: Path) -> str:
    """How often high scores are right, and the scores of documents from another corpus."""
    scores = softmax(data.logits(model), axis=1).max(axis=1)
    other = "ag_news" if len(data.names) > 10 else "banking77"
    texts = Data.read(root / other).test["text"].sample(300, random_state=0)
    foreign = softmax(model.engine.run(model.encoder.encode(list(texts))).logits, axis=1)
    is_high = scores >= 0.9
    return (
        f"{is_high.mean():.0%} score 0.9, of which {data.is_right(model)[is_high].mean():.1%} are "
        f"right. Mean score {scores.mean():.2f}; on {other} {foreign.max(axis=1).mean():.2f}"
    )


def _mixes(data: Data, shares: tuple[float, ...]) -> Iterator[tuple[float, str, pd.Series]]:
    """Each class in turn has each of the shares, and the others divide the rest evenly."""
    for share in shares:
        for name in data.names:
            mix = pd.Series((1 - share) / (len(data.names) - 1), data.names)
            mix[name] = share
            yield share, name, mix


def _reviewed(data: Data, rows: pd.DataFrame, model: "Model") -> "Model":
    """The model after two rounds of labelling rows in the order that `review` suggests."""
    from hier_select.review.listing import suggested_order

    tokens, is_labelled = model.encoder.encode(list(rows["text"])), np.zeros(len(rows), bool)
    luck = np.random.default_rng(0).random(len(rows))
    for _ in range(2):
        logits = model.engine.run(tokens).logits
        margins, labels = np.diff(np.sort(logits)[:, -2:])[:, 0], logits.argmax(axis=1)
        places = np.flatnonzero(~is_labelled)
        order = suggested_order(margins[places], labels[places], luck[places])
        is_labelled[places[order[: MIX_LABELLED // 2]]] = True
        model = fitted(labelled_where(rows, is_labelled), labels=data.names)
    return model


def uneven(options: argparse.Namespace) -> None:
    """One class a document, where a class has 60% or 90% of the rows, or none."""
    for corpus in options.corpora or (*CORPORA[:2], "imdb"):
        data, table = Data.read(options.data / corpus), []
        for share, name, mix in _mixes(data, (0.6, 0.9, 0.0)):
            rows, weights = data.mix(mix)
            model = fitted(rows[["text"]], labels=data.names)
            found = {"nearest name": data.nearest_names(data.names), "names": model}
            if share == 0.9:
                few = labelled_where(rows, np.arange(len(rows)) < MIX_LABELLED)
                found["random rows"] = fitted(few, labels=data.names)
                found["suggested rows"] = _reviewed(data, rows, model)
            if share == 0 and len(data.names) > 2:
                others = [other for other in data.names if other != name]
                found["without the label"] = fitted(rows[["text"]], labels=others)
            figures = {key: data.accuracy(own, weights) for key, own in found.items()}
            table.append({"share": share, "class": name, **figures})
        _print_mixes(corpus, pd.DataFrame(table))
        rows, weights = data.mix(pd.Series(1 / len(data.names), data.names))
        models = [
            fitted(rows[["text"]], labels=data.names + own) for own in ([], [UNRELATED_LABEL])
        ]
        accuracies = [round(data.accuracy(model, weights), 1) for model in models]
        print(f"Even, without and with the label {UNRELATED_LABEL}: {accuracies}", flush=True)


def _print_mixes(corpus: str, table: pd.DataFrame) -> None:
    means = table.groupby("share").mean(numeric_only=True)
    print(corpus, *(own.round(1).to_string(na_rep="") for own in (table, means)), sep="\n")


def uneven_several(options: argparse.Namespace) -> None:
    """The same mixes, for a model that may give any number of labels. The figures are micro F1."""
    for corpus in options.corpora or CORPORA[:2]:
        data, table = Data.read(options.data / corpus), []
        gold = data.test["label"].to_numpy()[:, None] == np.array(data.names)
        for share, name, mix in _mixes(data, (0.6, 0.9, 0.0)):
            rows, weights = data.mix(mix)
            model = fitted(rows[["text"]], labels=data.names, task="multi_label")
            given = model.task.decide(data.logits(model))
            f1 = 200 * weights @ (given & gold).sum(1) / (weights @ (given.sum(1) + 1))
            nearest = data.accuracy(data.nearest_names(data.names), weights)
            own = 100 * weights @ given[:, data.names.index(name)]
            table.append([share, name, nearest, f1, own])
        columns = ["share", "class", "nearest name", "names", "rows given that class"]
        _print_mixes(corpus, pd.DataFrame(table, columns=columns))


def several(options: argparse.Namespace) -> None:
    """Top sentences and micro F1, from the names of several labels."""
    import hier_select

    for corpus in options.corpora or UNLABELLED_DOCUMENTS:
        data = Data.read(options.data / corpus)
        rows = data.train[data.train["text"].str.len() < SHORT][: UNLABELLED_DOCUMENTS[corpus]]
        keys = {"labels": data.names, "task": "multi_label", "rationale_column": "label_rationales"}
        with tempfile.TemporaryDirectory() as folder:
            recipe = {"data": keys, "training": {"output_dir": folder, "disable_tqdm": True}}
            found = hier_select.train(recipe, {"train": rows[["text"]], "test": data.test})
        share = data.test["label"].str.len().mean() / len(data.names)
        print(
            f"{corpus}: top sentence {found['test_evidence_precision_at_1']:.3f}, micro F1 "
            f"{found['test_micro_f1']:.3f}, with every label {2 * share / (1 + share):.3f}",
            flush=True,
        )


def added(options: argparse.Namespace) -> None:
    """Each of AG News's labels in turn is left out of a model, and then added to it."""
    data, table = Data.read(options.data / "ag_news"), []
    first, later = data.train[:2000], data.train[2000:]
    for label in data.names:
        few = later[later["label"] == label][:NEW_LABEL_ROWS]
        unlabelled = later.drop(few.index)[:MIX_ROWS][["text"]]
        old_names = {"labels": [name for name in data.names if name != label]}
        for kind, keys in (("default", {}), ("data.labels", old_names)):
            old = fitted(first[first["label"] != label], **keys)
            models = {
                "before": old,
                "unlabelled rows": fitted(unlabelled, old, labels=[label]),
                "8 rows alone": fitted(few, old, labels=[label]),
            }
            for case, model in models.items():
                recalls = 100 * pd.Series(data.is_right(model)).groupby(data.test["label"]).mean()
                table.append([kind, case, recalls.drop(label).mean(), recalls[label]])
    columns = ["model", "case", "old labels' recall", "new label's"]
    print(pd.DataFrame(table, columns=columns).groupby(columns[:2], sort=False).mean().round(1))


def speed(options: argparse.Namespace) -> None:
    """Whole commands on CUAD, for whichever hier_select the current folder has."""
    data = Data.read(options.data / "cuad")

    def run(*arguments: object) -> None:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-m", "hier_select", *map(str, arguments)], check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{arguments[0]}: {seconds:.1f} CPU seconds", flush=True)

    with tempfile.TemporaryDirectory() as name:
        files = ("train.parquet", "test.parquet", "model", "out.jsonl")
        train, test, model, output = (Path(name, file) for file in files)
        data.train[:TIMED_CONTRACTS][["text"]].to_parquet(train)
        data.test[:TIMED_CONTRACTS][["text"]].to_parquet(test)
        keys = ("--data.task", "multi_label", "--data.labels", data.names)
        run("train", "--data.path", train, *keys, "--training.output_dir", model)
        run("predict", model, test, "--output", output)


def main() -> None:
    parts = {part.__name__: part for part in (even, uneven, uneven_several, several, added, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--corpora", nargs="+")
    parser.add_argument("--systems", nargs="+", default=list(SYSTEMS)[:-1], choices=SYSTEMS)
    parser.add_argument("--cache", type=Path, help="a folder for sentence embeddings")
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    if options.cache:
        from .embedding_cache import cache_embeddings

        cache_embeddings(options.cache)
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
