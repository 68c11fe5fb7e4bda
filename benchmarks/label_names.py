"""Accuracy from the labels' names, by the number of labelled rows a class: docs/label-names.md.

python -m benchmarks.label_names DATA RESULTS.jsonl --cache FOLDER [--systems ...] [--rows ...]
python -m benchmarks.label_names DATA RESULTS.jsonl --plot docs/images/label-names.png

DATA has a folder for each corpus, with train.parquet and test.parquet. Each run is appended to
RESULTS.jsonl, and a run that is already there is skipped.
"""

import argparse
import json
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

CORPORA = ("ag_news", "bbc_news", "banking77", "ledgar_1k")
ROWS = ("0", "1", "2", "8", "32", "all")
DRAWS = 3
PLAIN_C = 10  # scikit-learn's 1 underfits vectors of norm 1, and would be too easy to beat.
SETFIT_STEPS = 40  # Of 16 pairs each. SetFit's default, every pair once, is too slow on one core.


@dataclass(eq=False)
class Data:
    train: pd.DataFrame
    test: pd.DataFrame
    names: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Data":
        train, test = (pd.read_parquet(folder / f"{split}.parquet") for split in ("train", "test"))
        listed = folder / "labels.txt"
        names = sorted(set(train["label"].explode().dropna()))
        return cls(
            train, test, listed.read_text("utf-8").splitlines() if listed.exists() else names
        )

    def draw(self, rows: str, seed: int) -> pd.Series:
        """A mask of the training rows that keep their label. A small class keeps all of its own."""
        places = self.train.sample(frac=1, random_state=seed).groupby("label").cumcount()
        return places.sort_index() < (np.inf if rows == "all" else int(rows))

    @cached_property
    def vectors(self) -> list[np.ndarray]:
        """Unit means of the sentence embeddings: of the training rows, test rows and names."""
        from hier_select.neural import ngram_conversion
        from hier_select.recipe import Recipe
        from hier_select.runtime.engine import flat
        from hier_select.runtime.ngram_engine import document_embeddings
        from hier_select.runtime.ragged import split
        from hier_select.training.label_names import ENGLISH_ENCODER

        recipe = Recipe.parse({"data": {}, "model": {}, "training": {}})
        start, vectors = ngram_conversion.start_with_embeddings(recipe, ENGLISH_ENCODER), []
        for texts in (self.train["text"], self.test["text"], self.names):
            ids, sentence_lengths, lengths = flat(start.encoder.encode(list(texts)))
            (embeddings,) = start.embedder.embed(split(ids, sentence_lengths))
            vectors.append(document_embeddings(embeddings, lengths))
        return vectors

    def accuracy(self, predicted: Any) -> float:
        return float(np.mean(np.asarray(predicted) == self.test["label"].to_numpy()))


def train(rows: pd.DataFrame, test: pd.DataFrame, folder: str, **sections: Any) -> dict[str, Any]:
    import hier_select  # SetFit runs in an environment that lacks it.

    run = {"output_dir": folder, "overwrite_output_dir": True, "disable_tqdm": True, "seed": 0}
    return hier_select.train({**sections, "training": run}, {"train": rows, "test": test})


def _accuracy(rows: pd.DataFrame, data: Data, sections: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return train(rows, data.test, folder, **sections)["test_accuracy"]


def names(data: Data, labelled: pd.Series, distill: bool = False) -> float:
    rows = data.train.assign(label=data.train["label"].where(labelled))
    return _accuracy(rows, data, {"data": {"labels": data.names}, "model": {"distill": distill}})


def plain(data: Data, labelled: pd.Series) -> float:
    """The nearest name if no row has a label, and otherwise logistic regression."""
    rows, test, of_names = data.vectors
    if not labelled.any():
        return data.accuracy(np.array(data.names)[(test @ of_names.T).argmax(axis=1)])
    model = LogisticRegression(C=PLAIN_C, max_iter=300)
    return data.accuracy(model.fit(rows[labelled], data.train["label"][labelled]).predict(test))


def svm(data: Data, labelled: pd.Series) -> float:
    rows = data.train[labelled]
    words = TfidfVectorizer(sublinear_tf=True, min_df=1 if len(rows) <= 200 else 2)
    model = make_pipeline(words, LinearSVC(class_weight="balanced", random_state=0))
    return data.accuracy(model.fit(rows["text"], rows["label"]).predict(data.test["text"]))


def setfit(data: Data, labelled: pd.Series) -> float:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    rows = Dataset.from_dict(data.train[labelled][["text", "label"]].to_dict("list"))
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "report_to": "none", "seed": 0}
        arguments = TrainingArguments(folder, max_steps=SETFIT_STEPS, **options)
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    return data.accuracy(model.predict(list(data.test["text"])))


SYSTEMS: dict[str, tuple[str, Callable[[Data, pd.Series], float]]] = {
    "names": ("data.labels", names),
    "distilled": ("Distilled", lambda data, mask: names(data, mask, distill=True)),
    "plain": ("Plain MiniLM", plain),
    "default": ("The default", lambda data, mask: _accuracy(data.train[mask], data, {})),
    "svm": ("Word SVM", svm),
    "setfit": ("SetFit", setfit),
}
NEED_LABELS = ("default", "svm", "setfit")


def read_results(file: Path) -> pd.DataFrame:
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    columns = ["corpus", "system", "rows", "seed", "accuracy"]
    return pd.DataFrame(map(json.loads, lines), columns=columns)


def plot(means: pd.DataFrame, path: Path) -> None:
    from .plots import figure_of

    with figure_of(path, len(CORPORA)) as panels:
        for panel, corpus in zip(panels, CORPORA, strict=True):
            for colour, (system, (title, _)) in enumerate(SYSTEMS.items()):
                if (corpus, system) in means.index:
                    curve = means.loc[corpus, system]
                    panel.plot(range(len(ROWS)), curve, f"C{colour}o-", label=title)
                else:
                    panel.plot([], [], " ", label=f"{title}: not run")
            panel.set(title=corpus, xlabel="Labelled rows a class", ylabel="Test accuracy")
            panel.set_xticks(range(len(ROWS)), ROWS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--systems", nargs="+", default=[], choices=SYSTEMS)
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS)
    parser.add_argument("--draws", type=int, default=DRAWS)
    parser.add_argument("--cache", type=Path, help="a folder for sentence embeddings")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    if options.cache:
        from .embedding_cache import cache_embeddings, load_encoder_once

        cache_embeddings(options.cache)
        load_encoder_once()
    done = {run[:4] for run in read_results(options.results).itertuples(index=False)}
    read = cache(lambda corpus: Data.read(options.data / corpus))
    runs = product(range(options.draws), options.rows, options.corpora, options.systems)
    for seed, rows, corpus, system in runs:
        is_repeat = seed > 0 and rows in ("0", "all")  # Those have nothing to draw.
        run = (corpus, system, rows, seed)
        if is_repeat or run in done or (rows == "0" and system in NEED_LABELS):
            continue
        data = read(corpus)
        accuracy = SYSTEMS[system][1](data, data.draw(rows, seed))
        with options.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps([*run, accuracy]) + "\n")
    by_point = read_results(options.results).groupby(["corpus", "system", "rows"])["accuracy"]
    means = (100 * by_point.mean()).unstack().reindex(columns=ROWS)
    print(means.round(1).to_string(na_rep=""))
    print("Draws:", by_point.size().unstack().reindex(columns=ROWS).to_string(na_rep=""), sep="\n")
    if options.plot:
        plot(means, options.plot)


if __name__ == "__main__":
    main()
