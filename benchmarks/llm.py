"""What `label` can teach, with gold labels standing in for the LLM: docs/label-names.md.

python -m benchmarks.llm DATA shortlist|contracts|news [--corpora ag_news ...]

The real command runs against a stand-in server on this machine. It answers with a row's gold
labels, but for several labels only with those whose gold evidence is in the prompt.
"""

import argparse
import logging
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

import hier_select
from hier_select.data.marks import overlaps
from hier_select.data.settings import DataSettings
from hier_select.data.tasks.multi_label import MultiLabel
from hier_select.llm.questionnaire import MAX_CITED, Questionnaire, SplitRow
from hier_select.llm.shortlist import shortlists
from hier_select.runtime.examples import Example
from hier_select.runtime.text.sentences import Document
from tests.llm.server import Asked, StandIn

FIVE = ["Governing Law", "Non-Compete", "Insurance", "Audit Rights", "Termination For Convenience"]
OPTIONS = DataSettings().text_options()
ERRORS = (0, 0.1)
POOL_ROWS, TEST_ROWS, SEEDS = 1200, 1000, 3
RARE_SHARE = 1 / 6  # In the uneven corpus, every class but one keeps this share of its rows.


def split(text: str) -> SplitRow:
    return SplitRow.of(Example(0, Document([text])), OPTIONS)


def gold_sentences(row: SplitRow, by_label: list[dict]) -> dict[str, list[int]]:
    marks = {own["label"]: overlaps(row.spans, list(map(tuple, own["spans"]))) for own in by_label}
    return {name: np.flatnonzero(own.any(axis=0)).tolist() for name, own in marks.items()}


class GoldLabeller:
    """Answers as the LLM would if it were right, but for a share of `errors`."""

    def __init__(self, table: pd.DataFrame, names: list[str]) -> None:
        self.table, self.names, self.errors = table, names, 0.0
        self.rows = list(map(split, table["text"]))
        self.holders = defaultdict(set)
        for number, row in enumerate(self.rows):
            for text in row.texts:
                self.holders[text].add(number)

    def __call__(self, asked: Asked) -> dict:
        shown = asked.sentences
        number = min(set.intersection(*(self.holders[text] for text in shown.values())))
        row, gold = self.rows[number], self.table.iloc[number]
        luck = np.random.default_rng(zlib.crc32(gold["text"].encode()))
        if "label_rationales" not in gold:
            others = [name for name in self.names if name != gold["label"]]
            label = luck.choice(others) if luck.random() < self.errors else gold["label"]
            return {"sentences": [], "label": label}
        evidence, labels = gold_sentences(row, gold["label_rationales"]), []
        for name, chance in zip(self.names, luck.random(len(self.names)), strict=True):
            texts = {row.texts[index] for index in evidence.get(name, [])}
            cited = [own for own, text in shown.items() if text in texts][:MAX_CITED]
            if chance < self.errors:  # A yes becomes a no, and a no cites any sentence.
                cited = [] if cited else [int(luck.choice(list(shown)))]
            labels += [{"sentences": cited, "label": name}] * bool(cited)
        return {"labels": labels}


def student(gold: GoldLabeller, table: pd.DataFrame, folder: Path, **options) -> tuple[Path, float]:
    """Label the table's texts and train the default model on them. Also return the tokens sent."""
    with StandIn(gold) as server:
        llm = {"llm": "gold", "llm_url": server.url, "labels": gold.names}
        records = hier_select.label(table[["text"]], **llm, **options)
    records.save(folder / "labels.jsonl")
    training = {"output_dir": folder / "model", "overwrite_output_dir": True, "disable_tqdm": True}
    hier_select.train({"data": {"path": folder / "labels.jsonl"}, "training": training})
    return folder / "model", records.summary["prompt_tokens"]


def shortlist(root: Path, folder: Path, options: argparse.Namespace) -> None:
    """How often a shortlist keeps a gold sentence of a clause type that the contract has."""
    test = pd.read_parquet(root / "cuad" / "test.parquet")
    rows = list(map(split, test["text"]))
    golds = list(map(gold_sentences, rows, test["label_rationales"]))
    names = sorted({name for gold in golds for name in gold})
    draws = [np.random.default_rng(seed).permutation(names)[:5].tolist() for seed in range(20)]
    train = pd.read_parquet(root / "cuad" / "train.parquet")
    teacher = GoldLabeller(train, FIVE)
    taught = hier_select.load(student(teacher, train, folder, task="multi_label", rows=50)[0])

    def ours(types: list[str], rooms: list[int], model=None) -> list[list[int]]:
        asked = Questionnaire(MultiLabel(types), dict.fromkeys(types, ""), [], OPTIONS)
        return shortlists(rows, rooms, asked, model)

    def opening(types: list[str], rooms: list[int]) -> list[range]:
        ends = (np.cumsum(row.tokens).searchsorted(n) for row, n in zip(rows, rooms, strict=True))
        return list(map(range, ends))

    def report(title: str, method, sets: list[list[str]], share: float) -> None:
        rooms, kept = [int(share * sum(row.tokens)) for row in rows], []
        for types in sets:
            for gold, shown in zip(golds, method(types, rooms), strict=True):
                kept += [np.isin(gold[name], shown) for name in types if gold.get(name)]
        some, mean = np.mean([own.any() for own in kept]), np.mean([own.mean() for own in kept])
        print(f"{title}, {share:.0%}: {len(kept)} cases, one kept {some:.3f}, all {mean:.3f}")

    for share in (0.1, 0.2, 0.4):
        report("Five, the opening", opening, [FIVE], share)
        report("Five", ours, [FIVE], share)
        report("Five, with a model", lambda *given: ours(*given, taught), [FIVE], share)
    report("Random fives, the opening", opening, draws, 0.2)
    report("Random fives", ours, draws, 0.2)
    report("All types", ours, [names], 0.2)


def contracts(root: Path, folder: Path, options: argparse.Namespace) -> None:
    train, test = (pd.read_parquet(root / "cuad" / f"{name}.parquet") for name in ("train", "test"))
    gold = GoldLabeller(train, FIVE)
    true = np.array([[name in own for name in FIVE] for own in test["label"]])

    def scores(given: np.ndarray) -> str:
        return (
            f"cells {(given == true).mean():.3f}, F1 {f1_score(true, given, average='micro'):.3f}"
        )

    shares = np.mean([[name in own for name in FIVE] for own in train["label"]], axis=0)
    print("The commonest answer:", scores(np.tile(shares > 0.5, (len(true), 1))))
    for rows in options.rows or (25, 50, 100):
        for budget in (3000, 200_000):
            for gold.errors in ERRORS:
                asked = {"task": "multi_label", "rows": rows, "max_prompt_tokens": budget}
                model, tokens = student(gold, train, folder, **asked)
                records = hier_select.predict(model, test[["text"]])
                given = np.array([[name in own["label"] for name in FIVE] for own in records])
                case = f"{rows} rows, budget {budget}, errors {gold.errors}, {tokens} tokens:"
                print(case, scores(given), flush=True)


def news(root: Path, folder: Path, options: argparse.Namespace) -> None:
    results = []
    for corpus in options.corpora:
        place = root / corpus.removesuffix("_uneven")
        tables = [pd.read_parquet(place / f"{name}.parquet") for name in ("train", "test")]
        names = sorted(set(tables[0]["label"]))
        for seed in range(SEEDS):
            train, test = (table.sample(frac=1, random_state=seed) for table in tables)
            if corpus.endswith("_uneven"):
                train, test = (
                    own[
                        (own["label"] == names[seed])
                        | (np.arange(len(own)) < RARE_SHARE * len(own))
                    ].sample(frac=1, random_state=seed)
                    for own in (train, test)
                )
            train, test = train[:POOL_ROWS], test[:TEST_ROWS]
            gold = GoldLabeller(train, names)
            for rows in options.rows or (50, 100, 400):
                for gold.errors in ERRORS:
                    for order, table in (("chosen", train), ("random", train[:rows])):
                        model, tokens = student(gold, table, folder, rows=rows)
                        given = [own["label"] for own in hier_select.predict(model, test[["text"]])]
                        accuracy = 100 * accuracy_score(test["label"], given)
                        results.append([corpus, rows, gold.errors, order, tokens, accuracy])
    table = pd.DataFrame(
        results, columns=["corpus", "rows", "errors", "order", "tokens", "accuracy"]
    )
    means = table.groupby(["corpus", "rows", "errors", "order"], sort=False).mean()
    print(means.unstack().round(1).to_string())


def main() -> None:
    parts = {part.__name__: part for part in (shortlist, contracts, news)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--corpora", nargs="+", default=["ag_news", "ag_news_uneven", "bbc_news"])
    parser.add_argument("--rows", nargs="+", type=int)
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options.data, Path(folder), options)


if __name__ == "__main__":
    main()
