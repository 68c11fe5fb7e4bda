"""Every shipped recipe trains, evaluates and predicts, on a stand-in with its data's schema."""

import json
import random

import datasets
import pytest
from datasets import ClassLabel, Dataset, DatasetDict

import hier_select
from examples.generate_reviews import reviews
from hier_select.data.public_sets import load_from_hub
from hier_select.recipe import read_sections
from recipes.prepare_data import READERS

from ..bags.test_models import easy, write
from ..models import ROOT, tiny_encoder

pytestmark = pytest.mark.slow

RECIPES = {
    path.relative_to(ROOT / "recipes").as_posix(): path for path in ROOT.glob("recipes/**/*.yaml")
}
BAG_RECIPES = sorted(name for name in RECIPES if name.startswith("bags/"))
# test_evidence_recipes.py has the recipes whose data users prepare themselves.
DOCUMENT_RECIPES = sorted(
    name for name in RECIPES if name.split("/")[0] not in ("bags", "accelerate", *READERS)
)
STARS = ["1 star", "2 star", "3 stars", "4 stars", "5 stars"]


def class_labelled(rows, names):
    return Dataset.from_list(rows).cast_column("label", ClassLabel(names=names))


def imdb(split, rows):
    numbers = {"neg": 0, "pos": 1} if split != "unsupervised" else {"neg": -1, "pos": -1}
    rows = [
        {"text": r["text"].replace(". ", ".<br /><br />", 1), "label": numbers[r["label"]]}
        for r in rows
    ]
    return class_labelled(rows, ["neg", "pos"])


def yelp(split, rows):
    escaped = [row["text"].replace(". ", ".\\n\\n").replace("soup", '\\"soup\\"') for row in rows]
    return class_labelled([{"label": i % 5, "text": t} for i, t in enumerate(escaped)], STARS)


def movies(split, rows):
    def review(row):
        lines = row["text"].lower().replace(".", " .").replace(" . ", " .\n")
        evidence = " ".join(lines.split()[3:12])  # It runs over a line's end.
        return {"review": lines, "label": int(row["label"] == "pos"), "evidences": [evidence]}

    return class_labelled(list(map(review, rows)), ["NEG", "POS"])


def reuters(split, rows):
    topics = [["earn"], ["acq", "grain"], [], [f"only-in-{split}"], ["grain", f"only-in-{split}"]]
    articles = [
        {
            "text": row["text"] if i % 7 else "",
            "text_type": '"NORM"',
            "topics": topics[i % 5],
            "lewis_split": f'"{split.upper()}"',
            "new_id": f'"{i}"',
            "places": ["usa"],
            "title": "SOUP PRICES RISE",
        }
        for i, row in enumerate(rows)
    ]
    return Dataset.from_list(articles)


CONVERTED = {"revision": "refs/convert/parquet"}
HUB = {
    "stanfordnlp/imdb": (imdb, ["train", "test", "unsupervised"], {}),
    "Yelp/yelp_review_full": (yelp, ["train", "test"], {}),
    "eraser-benchmark/movie_rationales": (movies, ["train", "validation", "test"], CONVERTED),
    "rjjan/reuters21578": (reuters, ["train", "test"], {**CONVERTED, "data_dir": "ModApte"}),
}


@pytest.fixture
def hub(monkeypatch):
    def load_dataset(name, **options):
        make, splits, needed = HUB[name]
        if options != needed:
            raise RuntimeError("Dataset scripts are no longer supported")
        sizes = {split: 30 if split == "train" else 10 for split in splits}
        return DatasetDict({s: make(s, reviews(n, len(s))) for s, n in sizes.items()})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)


@pytest.fixture(scope="module")
def small_downloads(tmp_path_factory):
    """Stand-ins for GloVe and for a pretrained encoder, by recipe key."""
    folder, rng = tmp_path_factory.mktemp("downloads"), random.Random(0)
    lines = [f"{word} {rng.random()} {rng.random()}\n" for word in ("the", "soup", "awful")]
    (folder / "vectors.txt").write_text("".join(lines))
    encoder = tiny_encoder("wordpiece", folder / "encoder")
    return {
        "vectors": folder / "vectors.txt",
        "encoder": encoder,
        "reader": encoder,
        "sentence_embeddings": encoder,
    }


def train(cli, name, folder, small_downloads):
    recipe = read_sections(RECIPES[name])
    flags = [
        f"--model.{key}={small_downloads[key]}"
        for key, value in recipe["model"].items()
        if key == "vectors" or (key in small_downloads and "/" in value)
    ]
    if "selector_training" in recipe["model"]:
        flags.append("--model.selector_training.num_train_epochs=1")
    (result,) = cli(
        "train", RECIPES[name], *flags, "--training.max_steps=2", f"--training.output_dir={folder}"
    )
    return recipe["data"]["path"], result


@pytest.mark.parametrize("name", DOCUMENT_RECIPES)
def test_a_document_recipe(name, hub, small_downloads, cli, tmp_path):
    data, trained = train(cli, name, tmp_path, small_downloads)
    (scored,) = cli("evaluate", tmp_path, data, "--rationales")  # It remembers the revision.
    records = cli("predict", tmp_path, data)
    assert scored["macro_f1"] == pytest.approx(
        trained["test_macro_f1"], abs=0.2 if "bf16" in RECIPES[name].read_text() else 1e-9
    )
    assert scored["rows"] == len(records) == (6 if "reuters" in name else 10)
    assert scored["rows_with_gold"] == (10 if "movies" in name else 0)
    assert all(record["rationale"] for record in records)


def test_yelps_class_labels_are_ratings_and_its_escapes_are_read(
    hub, small_downloads, cli, tmp_path
):
    data, trained = train(cli, "yelp/glove.yaml", tmp_path, small_downloads)
    model = hier_select.load(tmp_path)
    assert (model.model.config.task, model.model.config.label_values) == ("rating", STARS)
    assert not {"nthe", "nwe", "\\"} & model.tokenizer.get_vocab().keys()
    rows = yelp("test", reviews(10, 4))
    records = hier_select.predict(model, data)
    errors = [STARS.index(r["label"]) - row["label"] for r, row in zip(records, rows, strict=True)]
    assert trained["test_mse"] == pytest.approx(sum(error**2 for error in errors) / 10)
    for record, row in zip(records, rows, strict=True):
        sentences = [entry["text"] for entry in record["rationale"]]
        assert sentences == [row["text"][e["start"] : e["end"]] for e in record["rationale"]]
        assert not any("\\n" in sentence for sentence in sentences)
        assert model([sentences])[0]["score"] == pytest.approx(record["score"], abs=1e-5)


def test_reuters_keeps_the_topics_of_both_splits(hub):
    splits = load_from_hub("rjjan/reuters21578", HUB["rjjan/reuters21578"][2])
    assert [row["topics"] for row in splits["test"][:3]] == [["earn"], ["acq", "grain"], ["grain"]]


def test_a_hub_config_can_be_named(trained, cli, monkeypatch):
    rows = {"small": reviews(3, 0), "large": reviews(5, 0)}
    monkeypatch.setattr(datasets, "load_dataset", lambda path, name: {"test": rows[name]})
    assert len(cli("predict", trained("gru"), "someone/set", "--name", "large")) == 5
    assert cli("evaluate", trained("gru"), "someone/set", "--name", "small")[0]["rows"] == 3


@pytest.mark.parametrize("name", BAG_RECIPES)
def test_a_bag_recipe(name, cli, tmp_path):
    data = write(tmp_path / "bags.csv", easy(12))
    flags = [RECIPES[name], f"--data.path={data}", "--training.folds=2", "--training.repeats=1"]
    if "best" not in name:  # Those are solved in closed form.
        flags += ["--training.num_train_epochs=1", "--training.similarity_epochs=1"]
    assert cli("bags", "cross-validate", *flags)[0]["bags"] == 12
    (result,) = cli("bags", "train", *flags, f"--training.output_dir={tmp_path / 'model'}")
    records = cli("bags", "predict", tmp_path / "model", data)
    right = [record["label"] == number % 2 for number, record in enumerate(records)]
    assert sum(right) / 12 == result["train_accuracy"]
    assert (
        json.loads((tmp_path / "model/metrics.json").read_text())["train_auc"]
        == result["train_auc"]
    )
