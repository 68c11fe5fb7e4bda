"""The loss that belongs to each task."""

import torch
from torch import Tensor
from torch.nn import functional


def task_loss(
    logits: Tensor, labels: Tensor, task: str, class_weights: list[float] | None = None
) -> Tensor:
    """[B, labels] -> [B]. Multi-label losses are summed over the labels."""
    logits = logits.float()
    if task == "regression":
        return (logits.squeeze(1) - labels.view(-1)).square()
    weight = (
        torch.tensor(class_weights).to(logits.device, non_blocking=True) if class_weights else None
    )
    if task == "multi_label":
        return functional.binary_cross_entropy_with_logits(
            logits, labels.float(), pos_weight=weight, reduction="none"
        ).sum(1)
    return functional.cross_entropy(logits, labels.long(), weight, reduction="none")
