"""The fields' teacher gives what transformers gives, on its cached graph and on torch."""

import numpy as np
import pytest
import torch
import transformers
from tokenizers import processors

from hier_select.training import answer_model
from hier_select.training.answer_model import AnswerModel
from hier_select.utils.errors import InputError

from ..models import TEXTS, tiny_encoder

QUESTION, PASSAGE = "how was the soup", TEXTS[0][:60]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """A tiny model's folder, with the offsets and the logits that transformers computes."""
    folder = tiny_encoder("wordpiece", tmp_path_factory.mktemp("teacher") / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save_pretrained(folder)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder).eval()
    torch.nn.init.normal_(model.qa_outputs.weight)
    model.save_pretrained(folder)
    pair = tokenizer(QUESTION, PASSAGE, return_token_type_ids=True, return_offsets_mapping=True)
    own = np.array(pair.sequence_ids()) == 1
    offsets = np.array(pair.pop("offset_mapping"))[own]
    with torch.no_grad():
        output = model(**{name: torch.tensor([values]) for name, values in pair.items()})
    logits = [(side[0] - side[0, 0]).numpy()[own] for side in output[:2]]
    return folder, offsets, logits


def assert_answers_as(teacher, tolerance):
    folder, offsets, logits = teacher
    found = AnswerModel(folder)(QUESTION, PASSAGE)
    assert found.offsets.tolist() == offsets.tolist()
    np.testing.assert_allclose([found.starts, found.ends], logits, atol=tolerance)


@pytest.mark.slow
def test_a_second_start_loads_only_the_cached_graph(teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path))
    assert_answers_as(teacher, 0.1)
    monkeypatch.setattr("hier_select.neural.answers.SpanScorer", None)
    monkeypatch.setattr("hier_select.neural.answers.load_pair_tokenizer", None)
    assert_answers_as(teacher, 0.1)


def test_without_a_graph_it_runs_on_torch(teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path))
    monkeypatch.setattr(answer_model, "cached_graph", lambda *_: None)
    assert_answers_as(teacher, 1e-5)
    with pytest.raises(InputError, match="Could not load the question-answering model"):
        AnswerModel(str(tmp_path))
