"""An encoder, a pooling, a bag architecture and an output format, added from outside."""

import sys

import pytest

from .bags.test_models import easy, write
from .documents.test_guarantee import check
from .models import TEXTS, explainer

PLUGIN = """
import torch
import hier_select
from hier_select.bags import BagModel, Verdict, register_architecture
from hier_select.nn import Pooled, Pooling


@hier_select.register_encoder("mlp")
class Mlp(hier_select.WordEncoder):
    def build(self, config):
        self.words = torch.nn.Linear(config.embedding_size, 16)
        return 16

    def token_states(self, ids, sentences):
        return self.words(self.embed(ids)).tanh()


@hier_select.register_pooling("softmax_of_norms")
class SoftmaxOfNorms(Pooling):
    def forward(self, values, bags, keys=None):
        scores = values.norm(dim=1)
        weights = bags.softmax(scores)
        return Pooled(bags.weighted_sum(values, weights), weights, scores)


@register_architecture("first_layer")
class FirstLayer(BagModel):
    def build(self):
        self.add_level(self.config.hidden_sizes[0])

    def classify(self, layers, bags, top_k):
        pooled = self.poolings[0](layers[0], bags)
        return Verdict(self.heads[0](pooled.vectors), pooled.weights, pooled.scores)


@hier_select.register_format("labels")
class Labels(hier_select.Writer):
    suffixes = (".labels",)

    def write(self, records):
        self.file.writelines(f"{record['label']}\\n" for record in records)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch, own_registrations):
    (tmp_path / "my_plugin.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    yield ["--import", "my_plugin"]
    sys.modules.pop("my_plugin", None)


@pytest.mark.slow
def test_an_encoder_a_pooling_and_a_format(plugin, corpus, cli, refusal, tmp_path):
    flags = ["--data.path", corpus, "--model.encoder=mlp", "--model.word_pooling=softmax_of_norms"]
    flags += ["--training.num_train_epochs=5", "--training.learning_rate=0.02"]
    assert "--import MODULE" in refusal("predict", "out/model", corpus, "--format", "labels")
    (result,) = cli("train", *plugin, *flags)
    assert result["test_accuracy"] > 0.85
    assert check(explainer(tmp_path / "out/model"), TEXTS[0])["faithful"]
    cli("predict", "out/model", corpus, "--output", "a.labels", *plugin)
    labels = [record["label"] for record in cli("predict", "out/model", corpus)]
    assert (tmp_path / "a.labels").read_text().split() == labels


@pytest.mark.slow
def test_a_bag_architecture(plugin, cli, tmp_path):
    flags = [
        "--data.path",
        write(tmp_path / "bags.csv", easy()),
        "--model.architecture=first_layer",
    ]
    flags += ["--model.pooling=max", "--model.hidden_sizes=[12]", "--training.learning_rate=0.03"]
    assert cli("bags", "cross-validate", *plugin, *flags, "--training.folds=3")[0]["accuracy"] > 0.9
    cli("bags", "train", *flags)
    cli("bags", "predict", "out/bags", "bags.csv", "--output", "a.labels")
    assert (tmp_path / "a.labels").read_text().split()[:4] == ["0", "1", "0", "1"]


def test_a_module_that_is_not_there(refusal):
    assert "Could not import nowhere" in refusal("train", "--import", "nowhere")
