"""Times the review page in a browser, on made-up records of real sizes. It trains nothing.

python -m benchmarks.page [--rounds 5] [--output FOLDER]

It needs `playwright`, and `chromium` on the PATH.
"""

import argparse
import random
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from hier_select.neural.configuration import HierSelectConfig
from hier_select.output.records import Record, Records
from hier_select.runtime.examples import Example
from hier_select.runtime.text.sentences import Document, visible

SELECTED = 3
VOCABULARY = [f"{'aeiou'[n % 5]}{n:x}{'nrst'[n % 4]}" for n in range(5000)]
FREQUENCIES = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

# The time from a change of a control until the browser has painted the new list.
TIME_A_CHANGE = """async ([name, value]) => {
  const control = document.querySelector(`#filters [name=${name}]`);
  const start = performance.now();
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - start) / 1000;
}"""
TIME_SINCE_OPENING = """async () => {
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() / 1000;
}"""
CHANGES = [
    ("answer", "1"),
    ("show", "wrong"),
    ("high", "90"),
    ("sort", "unsure"),
    ("search", VOCABULARY[2000]),
    ("search", "found nowhere"),
]


class MadeUpModel:
    """Makes records from given votes, as a faithful model that averages its best sentences."""

    def __init__(self, labels: list[Any], **settings: Any) -> None:
        self.config = HierSelectConfig(label_values=labels, **settings)
        self.config.name_or_path = "made-up"
        self.task = self.config.labels

    def _entries(self, sentences: Sequence[str], votes: np.ndarray) -> list[dict[str, Any]]:
        entries, start = [], 0
        for index, (text, vote) in enumerate(zip(sentences, votes.tolist(), strict=True)):
            word = max(text.split(), key=len)
            at = start + text.index(word)
            entries.append(
                {
                    "index": index,
                    "start": start,
                    "end": start + len(text),
                    "text": text,
                    "score": max(map(abs, vote)),
                    "logits": dict(zip(self.task.names, vote, strict=True)),
                    "words": [{"start": at, "end": at + len(word), "text": word, "weight": 1.0}],
                }
            )
            start += len(text) + 1
        return entries

    def record(
        self, name: Any, sentences: Sequence[str], votes: Any, label: Any = None, **keys: Any
    ) -> Record:
        """`votes` is [sentences, labels]. The longest word of each sentence weighs most."""
        names = self.task.names
        votes = np.array(votes, dtype=float).reshape(len(sentences), len(names))
        entries = self._entries(sentences, votes)
        scores = votes if self.config.per_label else np.abs(votes).max(1, keepdims=True)
        best = np.sort(np.argsort(-scores, axis=0, kind="stable")[:SELECTED], axis=0)
        logits = np.take_along_axis(votes, best, 0).sum(0) / max(len(best), 1)
        record = Record(id=name, **self.task.answers(logits[None])[0], **keys)
        chosen = set(best[:, 0].tolist())
        if self.config.per_label:
            given = [names.index(str(value)) for value in record["label"]] or [logits.argmax()]
            record["label_rationales"] = {names[i]: [entries[s] for s in best[:, i]] for i in given}
            chosen = set(best[:, given].ravel().tolist())
        record["rationale"] = [entry for entry in entries if entry["index"] in chosen]
        record["unselected"] = [
            {**entry, "words": []} for entry in entries if entry["index"] not in chosen
        ]
        record.example = Example(name, Document([list(sentences)]), label)
        record.text = visible(record.example.document.text)
        return record


def _sentences(rng: random.Random, count: int, words: int) -> list[str]:
    lengths = [rng.randint(words // 2, words * 3 // 2) for _ in range(count)]
    return [" ".join(rng.choices(VOCABULARY, cum_weights=FREQUENCIES, k=n)) + "." for n in lengths]


def made_up_reviews(count: int) -> Records:
    """Of about 250 words, as IMDB's are."""
    model, rng, numbers = MadeUpModel(["neg", "pos"]), random.Random(0), np.random.default_rng(0)
    records = Records(model=model)
    for row in range(count):
        sentences, label = _sentences(rng, rng.randint(4, 21), 20), rng.choice(["neg", "pos"])
        leanings = numbers.normal(0.4 if label == "pos" else -0.4, 1, len(sentences))
        records.append(model.record(row, sentences, np.outer(leanings, [-1, 1]), label))
    return records


def made_up_contracts(count: int) -> Records:
    """Of about 9,000 words and 12 of 37 labels, as CUAD's are. Each label has its own evidence."""
    names = [f"Clause {number}" for number in range(1, 38)]
    model = MadeUpModel(names, task="multi_label", per_label=True, thresholds=[0.4] * 37)
    rng, numbers = random.Random(0), np.random.default_rng(0)
    records = Records(model=model)
    for row in range(count):
        sentences = _sentences(rng, 1600 if row % 25 == 0 else rng.randint(50, 450), 30)
        has = numbers.random(37) < 1 / 3
        votes = numbers.normal(np.where(has, -1.5, -3.7), 1, (len(sentences), 37))
        labels = [name for name, marked in zip(names, has, strict=True) if marked]
        records.append(model.record(f"contract-{row}", sentences, votes, labels))
    return records


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


def time_page(browser: Browser, path: Path) -> tuple[float, list[float]]:
    """Seconds until the first cards are painted, and for each filter set and unset."""
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.goto(path.resolve().as_uri())
    opening = tab.evaluate(TIME_SINCE_OPENING)
    assert tab.locator("article:visible").count() > 0
    changes = [
        tab.evaluate(TIME_A_CHANGE, [name, each]) for name, value in CHANGES for each in (value, "")
    ]
    tab.close()
    return opening, changes


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output", type=Path, help="a folder in which to keep the pages")
    options = parser.parse_args(words)
    if not shutil.which("chromium"):
        raise SystemExit("This benchmark needs chromium on the PATH.")
    cases = [
        ("5,000 reviews", "reviews.html", made_up_reviews, 5000),
        ("100 contracts, 37 labels", "contracts.html", made_up_contracts, 100),
    ]
    print(
        "| Page | Size | Usable after | A filter, median | Slowest filter |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        for name, file, make, count in cases:
            path = (options.output or Path(scratch)) / file
            make(count).save(path)
            rounds = [time_page(browser, path) for _ in range(options.rounds)]
            opening = median(seconds for seconds, _ in rounds)
            changes = np.median([seconds for _, seconds in rounds], axis=0)
            print(
                f"| {name} | {path.stat().st_size / 1e6:.1f} MB | {opening:.2f} s "
                f"| {np.median(changes):.3f} s | {changes.max():.3f} s |"
            )


if __name__ == "__main__":
    main()
