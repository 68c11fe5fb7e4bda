"""The speed baseline: a HAN on packed `nn.GRU`, which is cuDNN on a GPU. No padding is computed."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence


def packing(lengths: Tensor) -> tuple[PackedSequence, Tensor]:
    """Row numbers in packed order, and each packed row's sequence."""
    rows = pack_sequence(
        torch.arange(int(lengths.sum())).split(lengths.tolist()), enforce_sorted=False
    )
    return rows, torch.repeat_interleave(lengths)[rows.data]


def collate(batch: dict[str, Tensor], device: str) -> tuple:
    """Everything that can be prepared outside the timed step."""
    levels = (packing(batch[name]) for name in ("sentence_lengths", "document_lengths"))
    (words, word_owner), (sentences, sentence_owner) = levels
    ids = batch["input_ids"][words.data]
    return (
        (ids.to(device), words.batch_sizes, word_owner.to(device)),
        (sentences.data.to(device), sentences.batch_sizes, sentence_owner.to(device)),
        batch["labels"].to(device),
    )


class Level(nn.Module):
    def __init__(self, inputs: int, hidden: int, attention: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, bidirectional=True)
        self.project = nn.Linear(2 * hidden, attention)
        self.context = nn.Linear(attention, 1, bias=False)

    def forward(self, rows: Tensor, sizes: Tensor, owner: Tensor) -> Tensor:
        states = self.gru(PackedSequence(rows, sizes))[0].data
        scores = self.context(self.project(states).tanh())
        raised = (scores - scores.max().detach()).exp()
        total = raised.new_zeros(int(sizes[0]), 1).index_add(0, owner, raised)
        return (
            states.new_zeros(len(total), states.shape[1]).index_add(0, owner, states * raised)
            / total
        )


class PackedHAN(nn.Module):
    def __init__(self, vocabulary: int, width: int, classes: int, hidden: int = 50) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.words, self.sentences = Level(width, hidden, 100), Level(2 * hidden, hidden, 100)
        self.dropout, self.head = nn.Dropout(0.3), nn.Linear(2 * hidden, classes)

    def forward(self, words: tuple, sentences: tuple, labels: Tensor) -> Tensor:
        vectors = self.words(self.dropout(self.embedding(words[0])), *words[1:])
        documents = self.sentences(self.dropout(vectors)[sentences[0]], *sentences[1:])
        return nn.functional.cross_entropy(self.head(self.dropout(documents)), labels)
