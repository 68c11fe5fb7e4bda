"""Tokenised rows as the `Trainer` needs them, and their batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...data.row_file import RowFile
from ...data.token_rows import TokenRow
from ...neural.batch import flat_inputs


@dataclass
class TrainerRows:
    """A map-style data set. Its items have `input_ids`, by which `Trainer` can group them."""

    rows: RowFile[TokenRow] | list[TokenRow]
    are_selections: bool = False  # Each row has only its selected sentences.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> dict[str, Any]:
        row = self.rows[number]
        return {"input_ids": row.ids, "row": row, "is_selection": self.are_selections}


def collate(items: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """Concatenates the rows, so that nothing is padded."""
    rows = [item["row"] for item in items]
    marks = np.concatenate([row.marks.ravel() for row in rows], dtype=np.float32)
    labels = np.stack([row.target for row in rows])
    inputs = flat_inputs(rows)
    if items[0].get("is_selection"):
        inputs["selection"] = torch.ones(len(inputs["sentence_lengths"]), dtype=torch.bool)
    return inputs | {"marked": torch.from_numpy(marks), "labels": torch.from_numpy(labels)}
