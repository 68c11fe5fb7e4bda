"""The figures of docs/values.md.

    python -m benchmarks.values PART DATA_FOLDER [--answers FILE]

The data folder contains cuad, cuad_values, kleister_nda, uk_docx and reuters21578. The parts are
cuad, kleister, judgments, reuters, answers (the question-answering baseline), speed and table,
which needs cuad_pdf.
`--answers` keeps the question-answering model's outputs in a pickle, for the next run.
"""

import argparse
import json
import pickle
import re
import shutil
import tempfile
import time
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from hier_select.data.cells import read_cell
from hier_select.data.files import read_document
from hier_select.evaluation.fields import FieldResults
from hier_select.linear.fields.fit import fit_fields
from hier_select.linear.fields.teacher import SpanLogits
from hier_select.recipe import ModelSettings
from hier_select.runtime.examples import Example
from hier_select.runtime.fields.features import Passage
from hier_select.runtime.fields.spec import parse_fields
from hier_select.runtime.text.normalise import TEXT_RULES
from hier_select.runtime.text.options import TextOptions
from hier_select.runtime.text.sentences import Document
from hier_select.training.answer_model import load_answer_model

from .throughput import THIS_CHECKOUT
from .throughput import run as run_command

AMERICAN, BRITISH = (TextOptions(code, text_rules=TEXT_RULES) for code in ("en-US", "en-GB"))
DRAWS = 5


def field(kind, question, several=False):
    return {"type": kind, "question": question, "several": several}


LAW = field("place", "Which state or country's law governs this agreement?")
PARTIES = field("name", "Who are the parties to this agreement?", several=True)
CUAD = {
    "Agreement date": field("date", "What is the date of this agreement?"),
    "Governing law": LAW,
    "Renewal term": field(
        "duration", "For how long does the agreement renew after the initial term expires?"
    ),
    "Notice period": field("duration", "How much notice is required to terminate the renewal?"),
    "Parties": PARTIES,
}
KLEISTER = {
    "effective_date": field("date", "When does this agreement take effect?"),
    "jurisdiction": LAW,
    "party": PARTIES,
    "term": field("duration", "How long does this agreement remain in effect?"),
}
JUDGMENTS = {"Judgment date": field("date", "On what date was this judgment given?")}
REUTERS = {"Amount": field("money", "How much money is it for?")}


class Answers(dict):
    """The question-answering model, with its outputs by question and passage."""

    def __call__(self, question, passage):
        if (question, passage) not in self:
            model = load_answer_model(ModelSettings().field_teacher, "cpu")
            self[question, passage] = tuple(model(question, passage))
        return SpanLogits(*self[question, passage])


def cuad_rows(data, split):
    """A cell that could not be normalised, such as a redacted date, is one that nobody knows."""
    values = pd.read_csv(
        data / "cuad_values/values.csv", dtype=str, na_filter=False, index_col="id"
    )
    rows = []
    for name, text in pd.read_parquet(data / f"cuad/{split}.parquet")[["id", "text"]].values:
        row, cells = values.loc[name], {}
        for column in CUAD:
            key = column.lower().replace(" ", "_")
            cell = row.get(f"{key}_iso", row.get(f"{key}_norm", row[key]))
            if cell or not row[key]:
                cells[column] = read_cell(cell, name)
        rows.append(Example(name, Document([text]), cells=cells))
    return rows


def unfilled(rows):
    return [row._replace(cells=None) for row in rows]


def draw(rows, count, seed):
    """`count` random rows, and the others."""
    order = np.random.default_rng(seed).permutation(len(rows))
    return [rows[n] for n in order[:count]], [rows[n] for n in order[count:]]


class Task:
    """Fits and scores one set of fields."""

    def __init__(self, fields, answers, options=AMERICAN):
        self.specs, self.answers, self.options = parse_fields(fields), answers, options
        self.blank, self.cache = fit_fields(self.specs, [], options).reader, {}

    def fit(self, rows):
        return fit_fields(self.specs, rows, self.options, self.cache, lambda: self.answers).reader

    def run(self, train, test):
        return test, [reading.fields for reading in self.fit(train).read(test)]

    def cross_validated(self, rows):
        rows, _ = draw(rows, len(rows), seed=0)
        folds = [
            self.run([row for n, row in enumerate(rows) if n % 5 != fold], rows[fold::5])
            for fold in range(5)
        ]
        return tuple([item for fold in folds for item in fold[side]] for side in (0, 1))

    def first_candidates(self, rows):
        """For a name, the first that has a legal form such as Inc, or the first two."""

        def first(passage, spec):
            mentions = passage.mentions(self.blank.type_of(spec.name))
            whole = (
                m.value
                for m in mentions
                if "doubtful" not in m.traits and (spec.type != "name" or "legal form" in m.traits)
            )
            values = list({value.key: value for value in whole}.values())
            return [{"value": value.text, "score": 1} for value in values[: 1 + spec.several]]

        passages = (Passage(row.document, self.options) for row in rows)
        return rows, [{spec.name: first(own, spec) for spec in self.specs} for own in passages]

    def results(self, rows, found):
        return FieldResults.of(self.blank, [row.cells for row in rows], found)

    def show(self, title, *runs):
        """Print each field's F1, their mean, and `field_f1`, averaged over the runs."""
        metrics = [self.results(*run).metrics() for run in runs]
        table = np.array([[own["f1"] for own in m["per_field"].values()] for m in metrics])
        cells = [f"{f1:.3f}" for f1 in table.mean(0)]
        pooled = np.mean([m["field_f1"] for m in metrics])
        line = f"{title:34} {' '.join(cells)} | mean {table.mean():.3f} | field_f1 {pooled:.3f}"
        if len(runs) > 1:
            print(f"{line} | means {table.mean(1).min():.3f} to {table.mean(1).max():.3f}")
        else:
            print(f"{line} ± {metrics[0]['field_f1_se']:.3f} on {len(runs[0][0])} rows")

    def show_scores(self, *runs):
        """Print how often the values within each range of scores are right."""
        results = [self.results(*run) for run in runs]
        scores = np.concatenate([own.scores for own in results])
        is_right = np.concatenate([own.is_right for own in results])
        for low, high in ((0, 0.6), (0.6, 0.9), (0.9, 1.01)):
            if (own := (low <= scores) & (scores < high)).any():
                right = is_right[own].mean()
                print(f"    {own.sum()} values near {scores[own].mean():.2f}: {right:.2f} right")


def cuad(data, answers):
    task, train, test = Task(CUAD, answers), cuad_rows(data, "train"), cuad_rows(data, "test")
    task.show("First candidate", task.first_candidates(test))
    runs = {
        "The question's words alone": lambda: [task.run([], test)],
        "No filled rows, 100 unfilled": lambda: [task.run(unfilled(train[:100]), test)],
        "20 rows": lambda: [task.run(draw(train, 20, seed)[0], test) for seed in range(DRAWS)],
        "All rows": lambda: [task.run(train, test)],
    }
    for title, run in runs.items():
        own = run()
        task.show(title, *own)
        task.show_scores(*own)
        task.show("    on the first 40", *((rows[:40], found[:40]) for rows, found in own))


def kleister_f1(table, rows, found, respell):
    """The challenge's own F1, over upper-case strings, for the keys that each row asks for."""
    right = total = 0
    for row, fields in zip(rows, found, strict=True):
        wanted = set(table.expected[row.id].upper().split())
        given = {
            f"{key}={re.sub('[ :]', '_', respell(value['value']))}".upper()
            for key in table["keys"][row.id]
            for value in fields[key]
        }
        right, total = right + len(wanted & given), total + len(wanted) + len(given)
    return 200 * right / total


def in_kleister_spelling(value):
    """Its annotators drop commas, spell out "&", and write each legal form in one way."""
    value = value.replace(",", "").replace(" & ", " and ").replace("’", "'")
    value = re.sub(r"(?i)\b(Inc|Ltd|Corp|Co)$", r"\1.", re.sub(r"(?i)Incorporated$", "Inc", value))
    value = re.sub(r"(?i)Limited$", "Ltd.", value)
    return re.sub(r"\bL\.(L\.)?[CP]\.?$", lambda form: form[0].replace(".", ""), value)


def kleister(data, answers):
    table = pd.read_json(data / "kleister_nda/train.jsonl.gz", lines=True, dtype=False)
    table, task = table.set_index("id"), Task(KLEISTER, answers)
    rows = [
        Example(name, Document([row.text]), cells={key: list(row[key]) for key in KLEISTER})
        for name, row in table.iterrows()
    ]
    runs = {
        "First candidate": lambda: [task.first_candidates(rows)],
        "The question's words alone": lambda: [task.run([], rows)],
        "No filled rows, 50 unfilled": lambda: [task.run(unfilled(rows[:50]), rows[50:])],
        "20 rows": lambda: [task.run(*draw(rows, 20, seed)) for seed in range(DRAWS)],
        "Cross-validated": lambda: [task.cross_validated(rows)],
    }
    for title, run in runs.items():
        own = run()
        task.show(title, *own)
        strict = [
            np.mean([kleister_f1(table, *one, respell) for one in own])
            for respell in (str, in_kleister_spelling)
        ]
        print("    Kleister's F1: {:.1f}, and {:.1f} in its spelling".format(*strict))
        task.show_scores(*own)


def judgments(data, answers):
    """The date is the one that The National Archives' parser gives."""
    task, rows = Task(JUDGMENTS, answers, BRITISH), []
    for path in sorted(data.glob("uk_docx/*/*.docx")):
        marked = (
            path.with_suffix(".xml").read_text("utf-8") if path.with_suffix(".xml").exists() else ""
        )
        if day := re.search(r'<FRBRdate date="([\d-]+)" name="(?:judgment|decision)"', marked):
            document = Document([read_document(path, "utf-8").text])
            rows.append(Example(path.name, document, cells={"Judgment date": [day[1]]}))
    task.show("First candidate", task.first_candidates(rows))
    task.show("The question's words alone", task.run([], rows))
    task.show("No filled rows, on these documents", task.run(unfilled(rows), rows))
    task.show("Cross-validated", task.cross_validated(rows))


def reuters(data, answers):
    """The amount is the one in the headline, which the model does not see."""

    def stories(split):
        table = pd.read_parquet(data / f"reuters21578/{split}.parquet")
        for name, title, text in table[["new_id", "title", "text"]].values:
            amounts = re.findall(r"(?<![\d.,])(\d+(?:\.\d+)?) (MLN|BILLION) (DLR|STG)", title)
            if len(amounts) == 1 and text.strip():
                number, scale, currency = amounts[0]
                amount = Decimal(number).scaleb(6 if scale == "MLN" else 9)
                cell = f"{amount:f} {'USD' if currency == 'DLR' else 'GBP'}"
                yield Example(name, Document([text]), cells={"Amount": [cell]})

    task, train, test = Task(REUTERS, answers), list(stories("train")), list(stories("test"))
    task.show("First candidate", task.first_candidates(test))
    task.show("The question's words alone", task.run([], test))
    task.show("No filled rows, 100 unfilled", task.run(unfilled(train[:100]), test))
    task.show("20 rows", *(task.run(draw(train, 20, seed)[0], test) for seed in range(DRAWS)))
    task.show(f"All {len(train)} rows", task.run(train, test))


def best_answer(answers, question, passages):
    """The likeliest span of any passage, or "" if "no answer" is likelier in each."""
    best = 0, ""
    for passage in passages:
        offsets, starts, ends = answers(question, passage)
        lengths = np.arange(len(ends)) - np.arange(len(starts))[:, None]
        spans = np.where((lengths >= 0) & (lengths < 30), starts[:, None] + ends, -np.inf)
        first, last = np.unravel_index(spans.argmax(), spans.shape)
        best = max(best, (spans.max(), passage[offsets[first, 0] : offsets[last, 1]]))
    return best[1]


def extractive_answers(data, answers):
    """The model reads a contract's opening, and the two passages nearest to the question."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    task, rows, found = Task(CUAD, answers), cuad_rows(data, "test")[:40], []
    for row in rows:
        words = row.document.text.split()
        passages = [" ".join(words[start : start + 80]) for start in range(0, len(words), 50)]
        index = TfidfVectorizer(stop_words="english", token_pattern=r"\b([a-z]{3,5})\w*")
        vectors, fields = index.fit_transform(passages), {}
        for spec in task.specs:
            similarity = (vectors @ index.transform([spec.question]).T).toarray()[:, 0]
            nearest = [passages[n] for n in {0, *np.argsort(-similarity)[:2]}]
            answer = best_answer(answers, spec.question, nearest)
            parts = re.split(r"(?i)\s+and\s+", answer) if spec.several else [answer]
            values = filter(None, map(task.blank.type_of(spec.name).parse, filter(None, parts)))
            fields[spec.name] = [{"value": value.text, "score": 1} for value in values]
        found.append(fields)
    task.show("Extractive question answering", (rows, found))


def cpu_seconds(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def speed(data, answers):
    """CPU time on one core. Run it with OMP_NUM_THREADS=1."""
    task, train, test = Task(CUAD, Answers()), cuad_rows(data, "train"), cuad_rows(data, "test")
    reader = task.fit(train[:20])
    seconds = cpu_seconds(lambda: reader.read(test))
    print(f"Reading five fields: {len(test) / seconds:.1f} contracts a second")
    dates = Task(JUDGMENTS, answers).blank
    for count in (1000, 10_000):
        days = (date(1990, 1, 1) + timedelta(number) for number in range(count))
        text = " ".join(f"A hearing was held on {day:%d %B %Y}." for day in days)
        seconds = cpu_seconds(lambda text=text: dates.read([Example(0, Document([text]))]))
        print(f"A document with {count:,} dates: {seconds:.2f} s")
    task.answers("What is loaded?", "The model is loaded.")
    seconds = cpu_seconds(lambda: task.fit(unfilled(test[:10])))
    print(f"Training five fields with no filled rows: {seconds / 10:.2f} s a contract")


def table(data, _):
    """The wall time from 100 PDFs and ten column names to a workbook, on two cores."""
    fields = {name: {key: own[key] for key in ("type", "several")} for name, own in CUAD.items()}
    fields |= {"Effective date": "date", "Expiry date": "date", "Warranty period": "duration"}
    fields |= {"Liability cap": "money", "Interest rate": "number"}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "pdfs").mkdir()
        for path in sorted((data / "cuad_pdf/test").iterdir())[:100]:
            shutil.copy(path, folder / "pdfs")
        commands = {
            "train": ["--data.path=pdfs", f"--data.fields={json.dumps(fields)}"],
            "predict": ["out/model", "pdfs", "--output=table.xlsx"],
        }
        for name, words in commands.items():
            print(f"{name}: {run_command(THIS_CHECKOUT, 2, folder, name, *words)[0]:.0f} s")


PARTS = {"cuad": cuad, "kleister": kleister, "judgments": judgments, "reuters": reuters,
         "answers": extractive_answers, "speed": speed, "table": table}  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--answers", type=Path)
    given = parser.parse_args()
    is_kept = given.answers and given.answers.exists()
    answers = Answers(pickle.loads(given.answers.read_bytes()) if is_kept else {})
    try:
        PARTS[given.part](given.data, answers)
    finally:
        if given.answers:
            given.answers.write_bytes(pickle.dumps(dict(answers)))


if __name__ == "__main__":
    main()
