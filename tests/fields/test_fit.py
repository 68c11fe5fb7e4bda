"""Fields learn from filled rows and from their questions, and every value is a quoted span."""

import logging
import random
import re
import shlex
from datetime import date, datetime, timedelta
from importlib import import_module
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import hier_select
from hier_select.evaluation.fields import FieldResults
from hier_select.linear.fields.fit import fit_fields
from hier_select.linear.fields.teacher import SpanLogits
from hier_select.runtime.examples import Example
from hier_select.runtime.fields.spec import parse_fields
from hier_select.runtime.text.normalise import TEXT_RULES
from hier_select.runtime.text.options import TextOptions
from hier_select.runtime.text.sentences import Document

from ..models import manual

# No name shares a word with its sentence, so only the filled rows can teach.
FIELDS = {"Due": "date", "Cost": "money", "Firms": {"type": "name", "several": True}}
FIRMS = ["Alder Ltd", "Corvid, Inc.", "Dunmore LLC", "Fenwick GmbH", "Garnet Corp.", "Iris plc"]


def order(number):
    """A row whose every third cost is absent, beside other dates, amounts and names."""
    rng = random.Random(number)
    due, other = (date(2020, 1, 1) + timedelta(days) for days in rng.sample(range(900), 2))
    one, two, bank = rng.sample(FIRMS, 3)
    cost = rng.randrange(200, 900) if number % 3 else None
    sentences = [
        f"Deliver the goods by {due:%B %d, %Y} at the latest.",
        f"Our last letter was of {other:%d %B %Y}.",
        f"This order is between {one} and {two} alone.",
        f"Payments go through the bank {bank} as usual.",
        "Postage adds $15.",
        *([f"The total is ${cost}.00 in all."] if cost else []),
    ]
    rng.shuffle(sentences)
    return {"text": " ".join(sentences), "Due": due, "Cost": cost, "Firms": f"{one}; {two}"}


def train(folder, rows, fields=FIELDS, **data):
    recipe = {
        "data": {"fields": fields, **data},
        "model": {"field_teacher": None},
        "training": {"output_dir": str(folder / "model")},
    }
    return hier_select.train(recipe, dataset=rows)


def values(record):
    return {name: sorted(v["value"] for v in own) for name, own in record["fields"].items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    train(folder, [order(number) for number in range(24)])
    return hier_select.load(folder / "model")


@pytest.mark.slow
def test_filled_rows_teach_and_values_are_quoted(model):
    rows = [order(number) for number in range(100, 112)]
    for row, record in zip(rows, model.predict([row["text"] for row in rows]), strict=True):
        assert values(record) == {
            "Due": [row["Due"].isoformat()],
            "Cost": [f"{row['Cost']} USD"] if row["Cost"] else [],
            "Firms": sorted(row["Firms"].split("; ")),
        }
        for value in (value for own in record["fields"].values() for value in own):
            assert row["text"][value["start"] : value["end"]] == value["text"]
            assert value["text"] in value["sentence"]
            assert len(value["sentence"]) < len(row["text"]) / 2


def test_a_document_without_values_gets_none(model):
    for record in model.predict(["", " \n", "nothing to see.", "\ud800"]):
        assert record["fields"] == {"Due": [], "Cost": [], "Firms": []}


def test_min_score_leaves_values_out_and_says_so(model):
    text = order(100)["text"]
    (record,) = model.predict([text])
    lowest = min(value["score"] for own in record["fields"].values() for value in own)
    (strict,) = model.predict([text], min_score=lowest + 1e-4)
    assert sum(map(len, strict["fields"].values())) == 3
    assert strict["abstained"]
    assert "below min_score" in strict["warning"]


def test_metrics_count_pairs(model):
    def given(*pairs):
        return [{"value": value, "score": score} for value, score in pairs]

    cells = [{"Due": ["8 May 2014"], "Firms": ["Iris PLC", "Alder Limited"]}, {"Due": []}, None]
    found = [
        {"Due": given(("2014-05-08", 0.9)), "Firms": given(("Alder Ltd", 0.8))},
        {"Due": given(("2014-05-08", 0.4)), "Firms": given(("Nobody Looked Ltd", 0.9))},
        {"Due": given(("2014-05-08", 0.9))},
    ]
    metrics = FieldResults.of(model.fields, cells, found).metrics(min_score=0.5)
    assert metrics["field_f1"] == pytest.approx(2 / 3)
    assert metrics["per_field"]["Due"] == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "values": 1, "rows": 2}
    )
    assert metrics["per_field"]["Firms"]["recall"] == 0.5
    assert (metrics["field_coverage"], metrics["answered_field_precision"]) == (2 / 3, 1)


def test_a_target_accuracy_is_certified_above_the_wrong_values(model):
    cells = [{"Cost": ["5"]}] * 600
    right, wrong = {"value": "5 USD", "score": 0.96}, {"value": "6 USD", "score": 0.65}
    found = [{"Cost": [right if row % 3 else wrong]} for row in range(600)]
    metrics = FieldResults.of(model.fields, cells, found).metrics(target_accuracy=0.9)
    assert 0.65 < metrics["certified_field_min_score"] <= 0.96
    assert metrics["certified_field_coverage"] == pytest.approx(2 / 3)


def test_cells_that_are_not_in_their_document_are_reported(tmp_path, caplog):
    rows = [order(number) | {"id": f"o{number}"} for number in range(4)]
    rows[1]["Cost"] = 77
    with caplog.at_level(logging.WARNING):
        train(tmp_path, rows, {"Cost": "money", "Place": "place"})
    assert "'77' in row o1" in caplog.text
    assert "No row has a value for 'Place'" in caplog.text


def test_a_field_cannot_be_the_column_of_texts(tmp_path):
    with pytest.raises(hier_select.InputError, match="another name"):
        train(tmp_path, [order(0)], {"Text": "name"})


def fit(fields, texts, cells=None, teacher=None, **options):
    cells = cells or [None] * len(texts)
    rows = [Example(n, Document([text]), cells=cells[n]) for n, text in enumerate(texts)]
    options = TextOptions(text_rules=TEXT_RULES, **options)
    return fit_fields(
        parse_fields(fields), rows, options, None, teacher and (lambda: teacher)
    ).reader


def read(reader, text):
    (reading,) = reader.read([Example(0, Document([text]))])
    return [v["value"] for own in reading.fields.values() for v in own], reading.warning


def test_the_question_alone_chooses():
    text = (
        "Our office is in Texas, near the river and the old railway station by the market. "
        "Deliveries go to Ohio. The governing law is that of Delaware."
    )
    assert read(fit({"Governing law": "place"}, []), text)[0] == ["Delaware"]


def cost_teacher(question, passage):
    """It answers with what follows "total is", and takes each character for a token."""
    assert question == "What is the cost?"
    offsets = np.arange(len(passage))[:, None] + [0, 1]
    logits = np.full(len(passage), -15.0)
    if "total is $" in passage:
        logits[passage.index("total is $") + 10] = 12
    return SpanLogits(offsets, logits, logits)


def test_a_teacher_teaches_what_the_words_do_not_say():
    texts, new = [order(number)["text"] for number in range(12)], order(100)
    reader = fit({"Cost": "money"}, texts, teacher=cost_teacher)
    assert read(reader, new["text"])[0] == [f"{new['Cost']} USD"]


@pytest.mark.parametrize(("every", "rows_read"), [(1, 30), (2, 60), (10, 100)])
def test_the_teacher_reads_more_rows_for_a_rarer_value(every, rows_read):
    passages = []

    def teacher(question, passage):
        passages.append(passage)
        return cost_teacher(question, passage)

    texts = [f"{'Postage adds' if n % every else 'The total is'} ${n}." for n in range(1, 151)]
    fit({"Cost": "money"}, texts, teacher=teacher)
    assert passages == texts[:rows_read]


def test_ignored_text_gives_no_value():
    text = "Printed on 1 June 2024\nThe agreement date is 8 May 2014."
    reader = fit({"Printed on": "date"}, [], ignore=(r"^Printed.*",))
    candidates = reader.candidates(Example(0, Document([text])), "Printed on")
    assert [(value["value"], value["start"]) for value in candidates] == [("2014-05-08", 45)]


def test_an_ambiguous_date_is_never_guessed():
    text, fields = "Signed on 04/05/2022.", {"Signed": "date"}
    found, warning = read(fit(fields, []), text)
    assert found == ["04/05/2022"]
    assert "data.language" in warning
    assert read(fit(fields, [], language="en-GB"), text) == (["2022-05-04"], None)
    assert read(fit(fields, []), f"{text} It ends 05/30/2023.")[0] == ["2022-04-05"]
    taught = fit(fields, ["Signed on 02/03/2021."], [{"Signed": ["2 March 2021"]}])
    assert read(taught, text) == (["2022-05-04"], None)


@pytest.mark.slow
def test_labels_and_fields_share_a_model(tmp_path):
    rows = [order(n) | {"label": "priced" if n % 3 else "open"} for n in range(30)]
    rows[0]["label"] = None  # It still teaches the fields.
    train(tmp_path, rows)
    model = hier_select.load(tmp_path / "model")
    (record,) = model.predict([order(100)["text"]])
    assert (record["label"], values(record)["Cost"]) == ("priced", [f"{order(100)['Cost']} USD"])
    assert model.fields.scorers["Cost"].rows == 30


@pytest.mark.slow
def test_the_tutorial_fills_the_table(tmp_path, monkeypatch, cli):
    root = Path(__file__).parents[2]
    page = manual("values.md", "Values")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(root / "examples")
    import_module("generate_agreements").write_agreements(tmp_path)
    Path("deal.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1], "utf-8")
    commands = "".join(re.findall(r"```bash\n(.*?)```", page, re.S)).replace("\\\n", "")
    *_, (metrics,) = [cli(*shlex.split(line)[1:]) for line in commands.splitlines()]
    assert metrics["field_f1"] > 0.95
    row = [cell.value for cell in openpyxl.load_workbook("table.xlsx")["Table"][2]]
    assert row[1:4] == [datetime(2024, 9, 25), "1. This Agreement is dated 25 September 2024.", 1]
