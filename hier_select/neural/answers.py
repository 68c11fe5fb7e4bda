"""An extractive question-answering model, which teaches the fields that have no filled rows."""

from functools import lru_cache

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from ..linear.fields.teacher import SpanLogits
from ..storage.model import without_weight_bars
from ..utils.errors import InputError

_MOST_TOKENS = 256


class AnswerModel:
    """Scores the spans of a passage as answers to a question. `name` is a Hub id or a folder."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            with without_weight_bars():
                self.model = AutoModelForQuestionAnswering.from_pretrained(
                    name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
                )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not load the question-answering model {name!r}. {error}"
            ) from None
        self.model.to(device).eval()

    def __call__(self, question: str, passage: str) -> SpanLogits:
        inputs = self.tokenizer(
            question,
            passage,
            truncation=True,
            max_length=_MOST_TOKENS,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets = inputs.pop("offset_mapping")[0].numpy()
        in_passage = np.array([side == 1 for side in inputs.sequence_ids()])
        with torch.inference_mode():
            output = self.model(**inputs.to(self.model.device))
        starts, ends = output.start_logits[0].cpu().numpy(), output.end_logits[0].cpu().numpy()
        # The first token stands for "no answer".
        starts, ends = starts - starts[0], ends - ends[0]
        return SpanLogits(offsets[in_passage], starts[in_passage], ends[in_passage])


load_answer_model = lru_cache(maxsize=1)(AnswerModel)  # A review fits again after each answer.
