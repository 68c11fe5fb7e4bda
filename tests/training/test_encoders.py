"""Pretrained encoders of unusual kinds, peft, devices, and a step's memory."""

import json
import logging

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.neural.batch import flat_inputs
from hier_select.neural.encoders import backbone
from hier_select.neural.encoders.loading import load_backbone
from hier_select.neural.engine import load
from hier_select.nn import Ragged
from hier_select.runtime.ragged import groups_by_length

from ..models import MINILM, TEXTS, dataset_for, explainer, numbers, tiny_encoder

ROWS = dataset_for("gru", 20)


def batch_for(tokenizer):
    encoded = tokenizer.encode_documents(TEXTS)
    inputs = flat_inputs(encoded)
    return {**inputs, "labels": torch.arange(len(TEXTS)) % 2}


def step(model, batch):
    """The gradients, and the bytes that the forward pass kept for them."""
    kept = []

    def keep(tensor):
        kept.append(tensor.nbytes)
        return tensor

    model.zero_grad()
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = model(**batch).loss
    loss.backward()
    return [p.grad.clone() for p in model.parameters() if p.grad is not None], sum(kept)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "milnet", "wordpiece", "cascade"])
def test_a_step_in_chunks_keeps_less_and_has_the_same_gradient(stored, kind, monkeypatch):
    saved = load(stored(kind))  # In evaluation mode, so no dropout differs.
    model, tokenizer = saved.model, saved.tokenizer
    whole, whole_bytes = step(model, batch_for(tokenizer))
    chunked = model.reader.backbone if model.reader else model.encoder
    monkeypatch.setattr(chunked, "chunk_tokens", lambda ids: 60)
    parts, part_bytes = step(model, batch_for(tokenizer))
    assert_close(parts, whole, atol=1e-5, rtol=1e-4)
    assert part_bytes < whole_bytes / 2


def test_recomputed_chunks_repeat_their_dropout(stored, monkeypatch):
    saved = load(stored("gru"))
    model, tokenizer = saved.model, saved.tokenizer
    model.train().pooling.set_progress(0, 100)
    monkeypatch.setattr(model.encoder, "chunk_tokens", lambda ids: 60)
    recomputed, _ = step(model, batch_for(tokenizer))
    monkeypatch.setattr("hier_select.nn.chunks.checkpoint", lambda f, *args, **_: f(*args))
    assert_close(recomputed, step(model, batch_for(tokenizer))[0])


def test_the_backbone_takes_its_device_from_its_input(stored, monkeypatch):
    """A DataParallel replica has no parameters to ask."""
    saved = load(stored("wordpiece"))
    model, tokenizer = saved.model, saved.tokenizer
    wanted = model(**batch_for(tokenizer)).logits
    monkeypatch.setattr(transformers.BertModel, "device", property(lambda self: 1 / 0))
    assert_close(model(**batch_for(tokenizer)).logits, wanted)
    assert model.train()(**batch_for(tokenizer)).loss.isfinite()


def test_groups_are_sized_for_the_device():
    sizes = [32] * 2048
    limits = (backbone.CPU_GROUPS, backbone.DEVICE_GROUPS)
    assert [len(list(groups_by_length(sizes, *limit))) for limit in limits] == [32, 2]


@pytest.mark.slow
def test_bart(tmp_path):
    encoder = tiny_encoder("bytes", tmp_path / "encoder")
    sizes = dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim", "d_model"), 16)
    size = transformers.AutoConfig.from_pretrained(encoder).vocab_size
    config = transformers.BartConfig(vocab_size=size, encoder_layers=1, decoder_layers=1, **sizes)
    original = transformers.BartModel(config).eval()
    original.save_pretrained(encoder)
    training = {"output_dir": tmp_path / "model", "max_steps": 1, "learning_rate": 0.0}
    hier_select.train({"model": {"encoder": encoder}, "training": training}, ROWS)
    saved = load(tmp_path / "model")
    model, tokenizer = saved.model, saved.tokenizer
    ids = torch.tensor(tokenizer("The soup")["input_ids"])
    states = model.encoder.words(ids, Ragged(torch.tensor([len(ids)])))
    assert_close(states, original.encoder(ids[None]).last_hidden_state[0])


def test_loading_names_only_the_weights_that_matter(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    encoder = tiny_encoder("wordpiece", tmp_path / "encoder")
    file = f"{encoder}/model.safetensors"
    weights = {key: w for key, w in load_file(file).items() if not key.startswith("pooler.")}
    save_file({**weights, "classifier.bias": torch.zeros(2)}, file)
    assert_close(load_backbone(encoder)[1], weights)
    assert caplog.text == ""

    name = "embeddings.LayerNorm.bias"
    save_file({key: w for key, w in weights.items() if key != name}, file)
    load_backbone(encoder)
    assert f"no weights for {name}, so" in caplog.text

    save_file({**weights, name: torch.zeros(3)}, file)
    with pytest.raises(InputError, match=f"disagree about the size of {name}"):
        load_backbone(encoder)


@pytest.mark.slow
@pytest.mark.parametrize("native", [True, False])
def test_bf16_on_a_cpu_without_it_is_warned_of(native, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    training = {"output_dir": tmp_path, "max_steps": 1, "bf16": True, "use_cpu": True}
    hier_select.train({"model": {"encoder": "gru"}, "training": training}, ROWS)
    assert ("no bf16 instructions" in caplog.text) != native


def test_a_tokenizer_that_needs_a_package_says_which(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.DebertaV2Config(vocab_size=20, intermediate_size=8, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    (tmp_path / "spm.model").write_bytes(b"not readable")
    with pytest.raises(InputError, match="pip install sentencepiece"):
        hier_select.new_model({"model": {"encoder": str(tmp_path)}}, ROWS)


def sentence_vector(name, text):
    model, tokenizer = hier_select.new_model(
        {"model": {"encoder": name, "freeze_encoder": True}}, ROWS
    )
    ids = torch.tensor(tokenizer(text)["input_ids"])
    return model.eval().encoder(ids, Ragged(torch.tensor([len(ids)])))[0][0]


def plain_states(name, text):
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0]


@pytest.mark.slow
def test_a_frozen_minilm_gives_its_own_sentence_vectors():
    wanted = torch.nn.functional.normalize(plain_states(MINILM, "The soup.").mean(0), dim=0)
    assert_close(sentence_vector(MINILM, "The soup.") / 384**0.5, wanted)


@pytest.mark.slow
def test_a_frozen_e5_gets_its_prefix_and_its_pooling(tmp_path):
    encoder = tiny_encoder("wordpiece", tmp_path / "e5-tiny")
    (tmp_path / "e5-tiny/modules.json").write_text(
        json.dumps([{"type": "models.Pooling", "path": "p"}])
    )
    (tmp_path / "e5-tiny/p").mkdir()
    (tmp_path / "e5-tiny/p/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert_close(
        sentence_vector(encoder, "The soup."), plain_states(encoder, "query: The soup.")[0]
    )
    model = {"encoder": encoder, "freeze_encoder": True}
    hier_select.train(
        {"model": model, "training": {"output_dir": tmp_path / "m", "max_steps": 1}}, ROWS
    )
    assert len(explainer(tmp_path / "m").tokenizer.text_encoder.wrapping[0]) > 1
    assert explainer(tmp_path / "m")("The soup.")["rationale"][0]["text"] == "The soup."


@pytest.mark.slow
def test_lora(tmp_path):
    import peft

    rows = reviews(32, 0)
    encoder = tiny_encoder("wordpiece", tmp_path / "encoder")
    model, tokenizer = hier_select.new_model({"model": {"encoder": encoder}}, rows)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    lora = peft.LoraConfig(
        task_type="SEQ_CLS",
        target_modules=["query", "value"],
        modules_to_save=["context", "pooling", "head"],
    )
    wrapped = peft.get_peft_model(model, lora)
    encoded = [{**tokenizer(row["text"]), "label": int(row["label"] == "pos")} for row in rows]
    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=0.03, report_to="none", use_cpu=True
    )
    transformers.Trainer(
        wrapped, arguments, train_dataset=encoded, processing_class=tokenizer
    ).train()
    wanted = wrapped.eval()(**tokenizer(TEXTS[0], return_tensors="pt")).logits.softmax(1)[0]
    wrapped.merge_and_unload().save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    pipe = explainer(tmp_path / "model")
    assert numbers(pipe(TEXTS[0])) == pytest.approx(wanted.tolist(), abs=1e-4)
    moved = {name for name, w in pipe.model.state_dict().items() if not w.cpu().equal(before[name])}
    assert {"head.weight", "context.w_hh", "pooling.scorer.out.weight"} <= moved
    assert {name.split(".")[-2] for name in moved if ".model." in name} == {"query", "value"}
