"""A run, and the folder that it leaves, say nothing false."""

import os
import shutil

import pytest
import torch
import transformers
import yaml
from huggingface_hub import ModelCard
from safetensors.torch import load_file

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.neural.configuration import HierSelectConfig
from hier_select.neural.modeling import HierSelectForSequenceClassification
from hier_select.storage.card import model_card

from ..models import DMIS, ROOT, dataset_for, explainer, recipe_for, tiny_encoder

ROWS = dataset_for("gru", 60)


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.slow
def test_a_second_run_in_one_folder_is_refused(tmp_path):
    recipe = recipe_for("gru", tmp_path, max_steps=1, overwrite_output_dir=True)
    refusals = []

    class Intruder(transformers.TrainerCallback):
        def on_step_end(self, *arguments, **others):
            with pytest.raises(InputError, match="Another run is writing") as refusal:
                hier_select.bags.train({"training": {"output_dir": tmp_path}})
            refusals.append(refusal)

    hier_select.train(recipe, ROWS, callbacks=[Intruder()])
    assert len(refusals) == 1
    assert not list(tmp_path.glob(".*"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    hier_select.train(recipe_for("gru", folder, num_train_epochs=2), ROWS)
    return folder


def resume(folder, model=None, **training):
    recipe = recipe_for(
        "gru", folder, resume_from_checkpoint=True, **{"num_train_epochs": 2, **training}
    )
    recipe["model"].update(model or {})
    return hier_select.train(recipe, ROWS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"learning_rate": 0.5}, "training.learning_rate 0.03"),
        ({"weight_decay": 0.1}, "training.weight_decay 0.0"),
        ({"num_train_epochs": 1}, "training.num_train_epochs 2.0"),
        ({"model": {"sentence_pooling": {**DMIS, "k": 1}}}, "model.sentence_pooling.k 3"),
        ({"model": {"dropout": 0.5}}, "model.dropout 0.1"),
        ({"model": {"max_vocab_size": 9}}, "model.max_vocab_size 50000"),
    ],
)
def test_resuming_with_another_setting_is_refused(finished, tmp_path, changes, key):
    folder = shutil.copytree(finished, tmp_path / "model")
    with pytest.raises(InputError, match=f"trained with {key}, and this run"):
        resume(folder, **changes)
    assert (folder / "recipe.yaml").read_text() == (finished / "recipe.yaml").read_text()


@pytest.mark.slow
def test_a_run_may_be_resumed_for_longer(finished, tmp_path, caplog):
    folder = shutil.copytree(finished, tmp_path / "model")
    resume(folder, num_train_epochs=3, logging_steps=1)
    assert (folder / "checkpoint-12").is_dir()
    assert "num_train_epochs grows from 2" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optimizer.pt", "scheduler.pt", "trainer_state.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 100)])
def test_resuming_a_damaged_checkpoint_is_refused(finished, tmp_path, name, damage):
    folder = shutil.copytree(finished, tmp_path / "model")
    damage(folder / "checkpoint-8" / name)
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        resume(folder)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "wordpiece", "cascade"])
def test_a_checkpoint_of_the_first_release_resumes(kind, tmp_path):
    stored = ROOT / "tests/fixtures/format-1-checkpoints" / kind
    folder = shutil.copytree(stored, tmp_path / "model")
    options = {"num_train_epochs": 2, "load_best_model_at_end": False, "use_cpu": True}
    recipe = recipe_for(kind, folder, tmp_path, resume_from_checkpoint=True, **options)
    with pytest.raises(InputError, match=r"training\.learning_rate 0\.03"):
        hier_select.train({**recipe, "training": {**recipe["training"], "learning_rate": 1}}, ROWS)
    hier_select.train(recipe, ROWS)
    wanted = load_file(stored / "unbroken.safetensors")
    # A key's bias has a gradient of pure rounding noise, which Adam then amplifies.
    names = [name for name in wanted if not name.endswith("key.bias")]
    found = weights(folder)
    torch.testing.assert_close(
        [found[n] for n in names], [wanted[n] for n in names], atol=2e-3, rtol=0
    )


def continued(start, folder, **model):
    training = {"output_dir": folder, "max_steps": 1, "learning_rate": 0.0}
    hier_select.train({"model": {"init_from": start, **model}, "training": training}, ROWS)
    return yaml.safe_load((folder / "recipe.yaml").read_text())["model"]


@pytest.mark.slow
def test_init_from_merges_pooling_options_and_keeps_the_scorer(finished, tmp_path):
    pooling = continued(finished, tmp_path, sentence_pooling={"k": 2})["sentence_pooling"]
    assert (pooling["k"], pooling["hidden"], pooling["decay"]) == (2, 8, 0.8)
    name = "pooling.scorer.project.weight"
    assert weights(tmp_path)[name].equal(weights(finished)[name])


@pytest.mark.slow
def test_init_from_reports_or_refuses_what_it_cannot_keep(finished, tmp_path, caplog):
    continued(finished, tmp_path / "a", sentence_pooling={"hidden": 5}, vectors="glove.6B.50d")
    assert "are not kept: pooling.scorer.out.weight" in caplog.text
    assert "brings its own: model.vectors" in caplog.text
    with pytest.raises(InputError, match=r"has encoder gru\. Remove model\.encoder"):
        continued(finished, tmp_path / "b", encoder="cnn")


@pytest.mark.slow
def test_a_fresh_model_under_the_stock_trainer_selects_and_cools(tmp_path):
    recipe, rows = {"model": recipe_for("gru", "")["model"]}, reviews(200, 0)
    _, tokenizer = hier_select.new_model(recipe, rows)
    encoded = [{**tokenizer(row["text"]), "label": int(row["label"] == "pos")} for row in rows]
    trainer = transformers.Trainer(
        model_init=lambda: hier_select.new_model(recipe, rows)[0],
        args=transformers.TrainingArguments(
            tmp_path, learning_rate=0.03, report_to="none", dataloader_pin_memory=False
        ),
        train_dataset=encoded,
        processing_class=tokenizer,
    )
    trainer.train()
    assert trainer.model.pooling.temperature == 1
    inputs = tokenizer(rows[0]["text"], return_tensors="pt").to(trainer.model.device)
    assert (trainer.model.train()(**inputs).sentence_weights > 0).sum() == 3
    trainer.save_model(tmp_path / "model")
    assert hier_select.evaluate(tmp_path / "model", reviews(40, 1))["accuracy"] > 0.8


def test_a_model_saved_while_warm_selects_when_trained_again(finished):
    pipe = explainer(finished)
    assert pipe.model.pooling.temperature > pipe.model.pooling.soft_above
    inputs = pipe.tokenizer(ROWS["train"][0]["text"], return_tensors="pt").to(pipe.device)
    assert (pipe.model.train()(**inputs).sentence_weights > 0).sum() == 3


def test_an_encoder_without_tokenizer_files_is_refused(tmp_path):
    encoder = tiny_encoder("wordpiece", tmp_path / "encoder")
    for file in (tmp_path / "encoder").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="no tokenizer files"):
        hier_select.new_model({"model": {"encoder": encoder}}, ROWS)


def test_another_models_tokenizer_is_refused_even_at_the_same_size(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "model")
    text = (folder / "tokenizer.json").read_text()
    (folder / "tokenizer.json").write_text(text.replace('"awful"', '"other"'))
    for load in (explainer, hier_select.load):
        with pytest.raises(InputError, match="another model's"):
            load(folder)


def test_added_tokens_can_be_saved_and_loaded(finished, tmp_path):
    pipe = explainer(finished)
    pipe.tokenizer.add_tokens(["zyx"])
    pipe.model.resize_token_embeddings(len(pipe.tokenizer), mean_resizing=False)
    pipe.model.save_pretrained(tmp_path)
    pipe.tokenizer.save_pretrained(tmp_path)
    again = explainer(tmp_path)
    assert again("zyx")["warning"] is None
    assert "100% of this text's words are unknown" in again("xyz")["warning"]


def test_a_pretrained_config_needs_its_backbone():
    with pytest.raises(InputError, match="backbone"):
        HierSelectConfig(encoder="pretrained")


def test_all_files_have_the_same_mode(finished):
    for folder in (finished, finished / "checkpoint-8"):
        assert len({path.stat().st_mode for path in folder.iterdir() if path.is_file()}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_names_the_key_to_lower(tmp_path, monkeypatch, error):
    def fail(*arguments, **others):
        raise error

    monkeypatch.setattr(HierSelectForSequenceClassification, "_pool_votes", fail)
    with pytest.raises(InputError, match=r"Lower training\.per_device_train_batch_size"):
        hier_select.train(recipe_for("gru", tmp_path), ROWS)


@pytest.mark.slow
def test_the_card_names_no_local_path(trained):
    folder = trained("wordpiece")
    card = ModelCard.load(folder / "README.md")
    assert str(folder.parent) not in card.content
    assert (card.data.base_model, card.data.datasets) == (None, None)
    assert ("test", "accuracy") in {
        (r.dataset_split, r.metric_type) for r in card.data.eval_results
    }


def test_the_card_names_hub_sources():
    recipe = {"data": {"path": "someone/set"}, "model": {"encoder": "someone/encoder"}}
    data = ModelCard(model_card(HierSelectConfig(), recipe, {"test_accuracy": 0.5}).content).data
    assert (data.base_model, data.datasets) == ("someone/encoder", ["someone/set"])
    assert [(r.dataset_type, r.metric_value) for r in data.eval_results] == [("someone/set", 0.5)]
