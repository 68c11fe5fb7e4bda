"""The baseline people run today: a pretrained encoder fine-tuned flat, in windows of 512 tokens.

python -m benchmarks.flat_encoder DATA_FOLDER OUTPUT [--train-samples N] [--first-window] [--bf16]
"""

import argparse
import json
import time
from pathlib import Path

import torch
from datasets import Dataset
from safetensors.torch import load_model, save_model
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup, set_seed

from hier_select.utils.processes import tune_allocator

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class FlatClassifier(torch.nn.Module):
    """A linear head on the mean state of every token, or of the first window's."""

    def __init__(
        self, encoder: str, classes: int, first_window: bool = False, bf16: bool = False
    ) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        # Dropout on attention would rule out the fused attention kernel.
        self.encoder = AutoModel.from_pretrained(encoder, attention_probs_dropout_prob=0.0)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, classes)
        self.first_window, self.bf16 = first_window, bf16

    def windows(self, texts: list[str]) -> list[tuple[int, list[int]]]:
        """(document number, token ids) for each window."""
        cleaned = [text.replace("<br />", " ") for text in texts]
        encoded = self.tokenizer(cleaned, add_special_tokens=False, verbose=False)["input_ids"]
        first, last = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        return [
            (number, [first, *ids[start : start + 510], last])
            for number, ids in enumerate(encoded)
            for start in range(0, 1 if self.first_window else max(len(ids), 1), 510)
        ]

    def forward(self, texts: list[str]) -> torch.Tensor:
        windows = sorted(self.windows(texts), key=lambda window: -len(window[1]))
        device = self.head.weight.device
        total = torch.zeros(len(texts), self.head.in_features, device=device)
        count = torch.zeros(len(texts), 1, device=device)
        while windows:
            # Windows of like length run together, so little of the work is padding.
            longest = len(windows[0][1])
            size = min(sum(len(ids) > 0.85 * longest for _, ids in windows), 2048 // longest)
            chunk, windows = windows[:size], windows[size:]
            batch = self.tokenizer.pad({"input_ids": [i for _, i in chunk]}, return_tensors="pt")
            batch = batch.to(device)
            mask = batch["attention_mask"].unsqueeze(-1).float()
            owner = torch.tensor([number for number, _ in chunk], device=device)
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
                states = self.encoder(**batch).last_hidden_state
            total = total.index_add(0, owner, (states * mask).sum(1))
            count = count.index_add(0, owner, mask.sum(1))
        return self.head(total / count)

    @torch.inference_mode()
    def predict(self, texts: list[str]) -> torch.Tensor:
        self.eval()
        return torch.cat([self(texts[i : i + 128]) for i in range(0, len(texts), 128)])

    def load(self, folder: Path) -> "FlatClassifier":
        load_model(self, folder / "model.safetensors")
        return self


def subset(file: Path, size: int | None, seed: int) -> Dataset:
    """The rows that `data.max_train_samples` and `data.max_test_samples` take."""
    rows = Dataset.from_parquet(str(file)).shuffle(seed=seed)
    return rows.select(range(min(size or len(rows), len(rows))))


def fit(model: FlatClassifier, rows: Dataset, batch_size: int = 16) -> None:
    """One epoch, with no setting chosen on any held-out data."""
    groups = [
        {"params": model.encoder.parameters(), "lr": 1e-4},
        {"params": model.head.parameters(), "lr": 2e-3},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    steps = -(-len(rows) // batch_size)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    for step, batch in enumerate(rows.iter(batch_size)):
        loss = torch.nn.functional.cross_entropy(model(batch["text"]), torch.tensor(batch["label"]))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 20 == 0:
            print(f"step {step}/{steps} loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with train.parquet and test.parquet")
    parser.add_argument("output", type=Path)
    parser.add_argument("--encoder", default=MINILM)
    parser.add_argument("--train-samples", type=int)
    parser.add_argument("--test-samples", type=int)
    parser.add_argument("--first-window", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--seed", type=int, default=42)
    args = parser.parse_args()
    tune_allocator()
    set_seed(args.seed)
    train = subset(args.data / "train.parquet", args.train_samples, args.seed)
    test = subset(args.data / "test.parquet", args.test_samples, args.seed)
    model = FlatClassifier(args.encoder, len(set(train["label"])), args.first_window, args.bf16)
    start = time.perf_counter()
    fit(model, train)
    seconds = time.perf_counter() - start
    args.output.mkdir(parents=True, exist_ok=True)
    save_model(model, str(args.output / "model.safetensors"))
    errors = (model.predict(list(test["text"])).argmax(1) - torch.tensor(test["label"][:])).float()
    result = {
        "accuracy": (errors == 0).float().mean().item(),
        "mse": errors.square().mean().item(),
        "train_seconds": seconds,
    }
    (args.output / "metrics.json").write_text(json.dumps(result))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
