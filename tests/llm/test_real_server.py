"""`label` against a real server. docs/label-names.md says how to start one."""

import json
import os

import pytest

import hier_select

URL = os.environ.get("HIER_SELECT_LLM_URL")
NAME = os.environ.get("HIER_SELECT_LLM", "HuggingFaceTB/SmolLM2-135M-Instruct")
pytestmark = pytest.mark.skipif(not URL, reason="HIER_SELECT_LLM_URL names no running server")

TEXTS = [
    "Hello. My parcel is a week late. I ordered it on 8 May 2014.",
    "The invoice of 3 June 2021 is wrong. You charged me twice.",
]
LABELS = ["Billing", "Delivery"]
ASKED = {
    "one class": {"labels": LABELS},
    "several labels": {"labels": LABELS, "task": "multi_label"},
    "questions": {"questions": ["Is the parcel late?"]},
    "fields": {"fields": {"Date": "date"}},
}


@pytest.mark.parametrize("kind", ASKED)
def test_each_row_gets_true_quotes_or_a_reason(kind, tmp_path):
    """A tiny model may be wrong, or break the schema, so the labels themselves are not checked."""
    output = tmp_path / "labels.jsonl"
    records = hier_select.label(TEXTS, llm=NAME, llm_url=URL, output=output, **ASKED[kind])
    assert list(map(json.loads, output.read_text().splitlines())) == records
    for text, record in zip(TEXTS, records, strict=True):
        print(record["label"], record.get("fields"), record["warning"])
        for quote in record["rationale"] + (record.get("fields") or {}).get("Date", []):
            assert text[quote["start"] : quote["end"]] == quote["text"]
        if not record["model_labelled"]:
            assert record["label"] is None
            assert "attempts" in record["warning"]  # The LLM is at fault, and not the request.
    summary = records.summary
    assert summary["prompt_tokens"] > 0.7 * summary["estimated_tokens"]
