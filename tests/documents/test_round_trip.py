"""Whatever pandas writes reads back the same, or is refused with its cause."""

import re
from unicodedata import normalize

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hier_select
from hier_select import InputError
from hier_select.data.source import Source

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "json": lambda frame, path: frame.to_json(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
}
# Each is a refusal of something that the format itself leaves open.
CAUSES = "carriage return|cells under a header|rows if its quote|header in row|formula with no"
AWKWARD = [",", ";", "\t", "|", '"', "'", "\n", "\r\n", "\r", " ", "text", "id", "NA", "=", "007"]
pieces = st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=["C"]), max_size=4)
texts = st.lists(pieces, max_size=5).map("".join)
# A label has one spelling: single spaces, and composed accents.
labels = texts.map(lambda text: normalize("NFC", " ".join(f"a{text}z".split())))
ids = texts.map(lambda text: f"{text}#")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("columns", [["text", "id", "label"], ["text"]], ids=["three", "one"])
@given(rows=st.lists(st.tuples(texts, ids, labels), min_size=1, max_size=5))
def test_a_frame_reads_back(tmp_path_factory, suffix, columns, rows):
    frame = pd.DataFrame(rows, columns=["text", "id", "label"])[columns]
    if columns == ["text"]:  # Before a line feed, a last carriage return is a Windows line end.
        frame["text"] = frame["text"].str.rstrip("\r")
    path = tmp_path_factory.getbasetemp() / f"frame.{suffix}"
    WRITERS[suffix](frame, path)
    try:
        found = [(row.document.text, row.id, row.label) for row in Source(path).examples("test")]
    except InputError as error:
        cause = str(error)
    else:
        wanted = frame.to_numpy().tolist()
        assert [list(row[: len(columns)]) for row in found] == wanted
        return
    assert suffix in ("csv", "tsv", "xlsx")
    assert re.search(CAUSES, cause)


@pytest.mark.parametrize("suffix", WRITERS)
def test_rows_in_equal_records_out(stored, tmp_path, suffix):
    frame = pd.DataFrame({"text": ["The soup was awful.", "", None, "text", " ", "a,b;c\td"]})
    WRITERS[suffix](frame, tmp_path / f"a.{suffix}")
    records = hier_select.predict(stored("gru"), tmp_path / f"a.{suffix}")
    assert [len(record["rationale"]) for record in records] == [1, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("suffix", WRITERS)
def test_whole_numbers_beside_a_gap_stay_whole(stored, tmp_path, suffix):
    frame = pd.DataFrame({"text": ["a", "b", "c", "d", "e"], "label": [1, 2, None, 1, 2]})
    WRITERS[suffix](frame, tmp_path / f"a.{suffix}")
    model, _ = hier_select.new_model({"model": {"encoder": "gru"}}, tmp_path / f"a.{suffix}")
    assert (model.config.task, model.config.id2label) == ("classification", {0: "1", 1: "2"})
