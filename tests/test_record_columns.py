"""The `predict` command writes Parquet from columns, and that file equals the one from records."""

import json

import pyarrow.parquet as pq
import pytest

import hier_select
from hier_select.runtime import record_columns

from .fixtures.make import UNUSUAL
from .models import KINDS, QUESTION_KINDS, QUESTIONS, ROOT, TEXTS


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*KINDS, *QUESTION_KINDS])
def test_columns_give_the_records_file_without_dicts(kind, cli, tmp_path, monkeypatch):
    folder, rows = ROOT / "tests/fixtures/format-3" / kind, tmp_path / "rows.jsonl"
    texts = [{"text": text} for text in ("", *TEXTS[:5], UNUSUAL, "Awful \ud83d soup.")]
    rows.write_text("\n".join(map(json.dumps, QUESTIONS if kind in QUESTION_KINDS else texts)))
    hier_select.predict(folder, rows, unselected=True, output=tmp_path / "records.parquet")
    monkeypatch.setattr(record_columns, "_dicts", lambda _: pytest.fail("It built dicts."))
    cli("predict", folder, rows, "--unselected", "--output", tmp_path / "columns.parquet")
    found, expected = (pq.read_table(tmp_path / f"{n}.parquet") for n in ("columns", "records"))
    assert found.schema == expected.schema
    assert found.to_pylist() == expected.to_pylist()
