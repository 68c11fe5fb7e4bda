"""Label Studio's and doccano's exports give labels and gold spans."""

import json

import pytest

import hier_select
from hier_select import InputError
from hier_select.data.columns import LabelledColumns
from hier_select.data.source import Source

TEXT = "Hello. Refund me. It was late."


def choices(*names, control="topic"):
    return {"from_name": control, "type": "choices", "value": {"choices": list(names)}}


def span(start, end, label, **more):
    value = {"start": start, "end": end, "labels": [label], **more}
    return {"from_name": "spans", "type": "labels", "value": value}


def task(*annotations, text=TEXT):
    items = [{"result": item} if isinstance(item, list) else item for item in annotations]
    return {"id": 1, "data": {"text": text}, "annotations": items}


@pytest.fixture
def read(tmp_path):
    def rows(*items, label="label"):
        (tmp_path / "a.json").write_text(json.dumps(items))
        source = Source(tmp_path / "a.json", LabelledColumns(label=label, rationale="rationales"))
        return [(row.label, row.label_gold or row.gold) for row in source.examples("all")]

    return rows


def test_label_studio_classes_and_spans(read, caplog):
    assert read(
        task([choices("Refund"), span(7, 17, "Reason", text="Refund me.")]),
        task([choices("Late")], {"result": [choices("Refund")], "was_cancelled": True}),
        task({"result": [choices("Late")], "ground_truth": True}, [choices("Refund")]),
        task(),
    ) == [("Refund", [(7, 17)]), ("Late", None), ("Late", None), (None, None)]
    assert "differ" not in caplog.text
    assert read(task([choices("Late")], [choices("Late", "Refund")])) == [
        (["Late", "Refund"], None)
    ]
    assert "annotations differ" in caplog.text


def test_label_studio_offsets_yield_to_the_quotation(read):
    late = task([span(3, 7, "Late", text="late")], text="😀 late, very late")
    assert read(late, task([])) == [(["Late"], {"Late": [(2, 6)]}), ([], None)]


def test_label_studio_with_several_controls(read, caplog):
    both = task([choices("Refund"), choices("Angry", control="tone")])
    with pytest.raises(InputError, match="several controls: tone, topic"):
        read(both)
    assert read(both, label="tone") == [("Angry", None)]
    assert "not used: topic" in caplog.text
    with pytest.raises(InputError, match="not a valid Label Studio export"):
        read(task({"results": []}))


@pytest.mark.parametrize(
    "row",
    [
        {"label": [[7, 17, "Refund"]], "Comments": []},
        {"entities": [{"id": 3, "label": "Refund", "start_offset": 7, "end_offset": 17}]},
        {"cats": ["Refund"], "entities": [[7, 17, "Reason"]]},
        {"label": [span(7, 17, "Refund")["value"]], "annotator": 1},
    ],
)
def test_flat_exports(read, row):
    assert read({"text": TEXT, **row}) == [("Refund", [(7, 17)])]


def test_several_span_labels_make_a_multi_label_task(read):
    rows = [[[7, 17, "Refund"], [18, 30, "Late"]], []]
    assert read(*({"text": TEXT, "label": spans} for spans in rows)) == [
        (["Refund", "Late"], {"Refund": [(7, 17)], "Late": [(18, 30)]}),
        ([], None),
    ]


def test_a_table_with_its_own_labels_is_not_an_export(read):
    assert read({"text": TEXT, "label": "a", "entities": [[7, 17, "Refund"]]}) == [("a", None)]


def test_spans_teach_without_a_setting(tmp_path):
    rows = [
        {"text": f"Hello {n:02}. {text} Bye.", "label": [[10, 10 + len(text), label]]}
        for n in range(10)
        for label, text in (("Refund", "Refund me."), ("Late", "It was late."))
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    recipe = {"training": {"output_dir": str(tmp_path / "model")}}
    metrics = hier_select.train(recipe, tmp_path / "a.jsonl")
    assert (metrics["validation_accuracy"], metrics["validation_evidence_precision_at_1"]) == (1, 1)
