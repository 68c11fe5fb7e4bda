"""A sentence-transformers model gives its own vectors, or is refused."""

import json
import shutil

import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import AutoModel, AutoTokenizer

from hier_select import InputError
from hier_select.neural.encoders import loading
from hier_select.neural.encoders.sentence_pooler import (
    SentenceEmbedder,
    read_prefix,
    read_sentence_pooler,
)
from hier_select.runtime.text.options import TextOptions

from ..models import tiny_encoder

MODULES = [{"type": "models.Transformer", "path": ""}, {"type": "models.Pooling", "path": "p"}]
PROMPT = {"prompts": {"own": "the food: "}, "default_prompt_name": "own"}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return tiny_encoder("wordpiece", tmp_path_factory.mktemp("encoder") / "plain")


@pytest.fixture
def model_with(plain, tmp_path):
    """Makes a model's folder. Each keyword is a JSON file, and `pooling` is the pooling's."""

    def make(pooling, **files):
        folder = shutil.copytree(plain, tmp_path / "encoder")
        (folder / "p").mkdir()
        for name, content in ({"modules": MODULES, "p/config": pooling} | files).items():
            if content is not None:
                (folder / f"{name}.json").write_text(json.dumps(content))
        return str(folder)

    return make


@pytest.mark.parametrize("mode", ["mean", "weightedmean"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_means_with_and_without_the_prompt(model_with, mode, include_prompt):
    pooling = {f"pooling_mode_{mode}_tokens": True, "include_prompt": include_prompt}
    name = model_with(pooling, config_sentence_transformers=PROMPT)
    backbone, weights = loading.load_backbone(name)
    pooler, prefix = read_sentence_pooler(name)
    tokenizer = loading.load_tokenizer(name, backbone, TextOptions(text_rules=3, prefix=prefix))
    embedder = SentenceEmbedder(backbone, pooler).eval()
    embedder.model.load_state_dict(weights)
    ((found,),) = embedder.embed([tokenizer.encode(["The soup was awful."])[0].ids])

    own = AutoTokenizer.from_pretrained(name)
    ids = torch.tensor([own("the food: The soup was awful.").input_ids])
    states = AutoModel.from_pretrained(name)(ids).last_hidden_state[0].detach()
    shares = (
        torch.arange(1.0, len(states) + 1) if mode == "weightedmean" else torch.ones(len(states))
    )
    if not include_prompt:
        shares[: len(own("the food:").input_ids) - 1] = 0
    assert found == pytest.approx((shares @ states / shares.sum()).numpy(), abs=1e-5)


def test_no_sentence_is_longer_than_the_models_own_limit(model_with):
    name = model_with({}, sentence_bert_config={"max_seq_length": 8, "do_lower_case": True})
    tokenizer = loading.load_tokenizer(name, {}, TextOptions(text_rules=3))
    upper, lower = tokenizer.encode(["THE SOUP " * 10, "the soup " * 10])
    assert max(upper.lengths) <= 8
    assert upper.ids.tolist() == lower.ids.tolist()


@pytest.mark.parametrize(
    ("pooling", "files", "cause"),
    [
        ({"pooling_mode_mean_sqrt_len_tokens": True}, {}, "pools by mean_sqrt_len_tokens"),
        ({"pooling_mode": ["cls", "mean"]}, {}, "pools by cls, mean"),
        (None, {}, "lacks its p/config.json"),
        ({}, {"modules": [*MODULES, {"type": "models.Dense", "path": "d"}]}, "supported: Dense"),
        ({}, {"modules": None, "sentence_bert_config": {"a": 1}}, "lacks its modules.json"),
    ],
)
def test_what_would_give_other_vectors_is_refused(model_with, pooling, files, cause):
    with pytest.raises(InputError, match=cause):
        read_sentence_pooler(model_with(pooling, **files))


def test_an_unreachable_file_is_not_taken_for_an_absent_one(monkeypatch):
    def offline(name, file):
        raise LocalEntryNotFoundError("no network")

    monkeypatch.setattr(loading, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"Could not fetch modules\.json"):
        read_sentence_pooler("someone/encoder")


@pytest.mark.parametrize(
    ("folder", "card", "prefix"),
    [
        ("encoder", '# E5-small\nEach text should start with "query: ".', "query: "),
        ("run-e5", "# all-MiniLM-L6-v2", ""),
        ("e5-small", "", "query: "),
    ],
)
def test_e5_is_known_by_its_card_before_its_folders_name(tmp_path, folder, card, prefix):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "README.md").write_text(card)
    assert read_prefix(str(tmp_path / folder)) == prefix
