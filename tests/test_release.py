"""Stored models keep loading, the wheel works alone, and the docs' examples run."""

import gzip
import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from transformers import AutoModelForSequenceClassification

import hier_select
from examples.generate_contracts import write_contracts
from examples.generate_reviews import reviews, write_csv
from hier_select import recipe as settings
from hier_select.bags import recipe as bag_settings
from hier_select.cli import main
from hier_select.recipe import Recipe, read_sections
from hier_select.storage.config import FORMAT_VERSION
from hier_select.training.neural.factory import encoder_kind
from hier_select.training.specs import choose_spec

from .bags.test_models import ARCHITECTURES
from .models import DATA_KINDS, KINDS, QUESTION_KINDS, ROOT, explainer, manual

FIXTURES = sorted(path.parent for path in ROOT.glob("tests/fixtures/format-*/*/expected.json"))
PICKLES = sorted(ROOT.glob("tests/fixtures/format-*-pickles/*.pickle.gz"))


def assert_holds(found, wanted):
    """Later releases may add keys to a record, and may change none."""
    if isinstance(wanted, dict):
        for key in wanted.keys() - {"truncated"}:  # It was always false.
            assert_holds(found[key], wanted[key])
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(wanted, abs=1e-4) if isinstance(wanted, float) else wanted)


NEW_IN_FORMAT_3 = {
    *("ngrams_shortlist", "ngrams_shortlist_labels"),
    *("ngrams_reader", "ngrams_reader_labels", "ngrams_tuned_reader"),
}


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_every_kind_has_a_fixture(version):
    kinds = {*KINDS, *QUESTION_KINDS, *(f"bags-{name}" for name in ARCHITECTURES)}
    found = {folder.name for folder in FIXTURES if folder.parent.name == f"format-{version}"}
    by_version = {2: kinds - NEW_IN_FORMAT_3, 3: kinds, 4: kinds - {"cascade"} | {*DATA_KINDS}}
    assert found == by_version[version]


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", FIXTURES, ids=lambda folder: f"{folder.parent.name}/{folder.name}"
)
def test_a_stored_model_gives_its_stored_answers(folder):
    expected = json.loads((folder / "expected.json").read_text())
    if folder.name.startswith("bags-"):
        predict = AutoModelForSequenceClassification.from_pretrained(folder).predict
    else:
        predict = explainer(folder)
        model = choose_spec(Recipe.parse(read_sections(folder / "recipe.yaml"))).recipe.model
        trained_as = "ngrams" if folder.name == "cascade" else predict.model.config.encoder
        assert encoder_kind(model.encoder) == trained_as
        assert_holds(hier_select.load(folder)(expected["inputs"]), expected["records"])
    assert_holds(predict(expected["inputs"]), expected["records"])


@pytest.mark.slow
@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_what_a_release_pickled_gives_its_answers(file):
    name, loaded = file.name.split(".")[0], pickle.loads(gzip.decompress(file.read_bytes()))
    answers = json.loads((file.parent / "answers.json").read_text())
    expected = answers.get(name, answers["ngrams"])
    if name.endswith("estimator"):
        assert_holds(loaded.predict_proba(expected["inputs"]).tolist(), expected["probabilities"])
    elif name == "records":
        assert_holds(loaded, expected["records"])
        assert list(loaded.to_pandas()["label"]) == [r["label"] for r in expected["records"]]
    else:
        assert_holds(loaded(expected["inputs"]), expected["records"])


@pytest.mark.slow
def test_the_wheel_trains_and_predicts_outside_the_checkout(tmp_path, corpus):
    def python(*words, **options):
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    shutil.copytree(ROOT / "hier_select", tmp_path / "source/hier_select")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source")
    python(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        "site",
        *tmp_path.glob("dist/*.whl"),
    )
    program = f"""import hier_select, hier_select.cli as cli
assert hier_select.__file__.startswith({str(tmp_path / "site")!r})
assert cli.main(["train", "--data.path", {str(corpus)!r}]) == 0
assert hier_select.evaluate("out/model", {str(corpus)!r})["accuracy"] > 0.95
assert cli.main(["predict", "out/model", {str(corpus)!r}, "--html", "page.html"]) == 0
import hier_select.bags.reading  # It reads a data file of the package."""
    assert (
        len(
            python(
                "-c", program, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
            ).splitlines()
        )
        == 1 + 41
    )
    assert (tmp_path / "page.html").read_text().count("<article") == 41
    assert (tmp_path / "site/bin/hier-select").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [["-m", "hier_select"], [os.path.join(os.path.dirname(sys.executable), "hier-select")]],
)
def test_help_does_not_import_torch(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command, "--help"], capture_output=True, text=True
    )
    assert "predict" in done.stdout
    assert "torch" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        ("tutorial.md",),
        ("values.md", "From contracts to answers"),
        ("models.md", "Poolings"),
        ("extending.md",),
        ("bags.md",),
    ],
    ids=lambda page: page[0],
)
def test_the_docs_examples_run(page, tmp_path, monkeypatch, own_registrations):
    """`python` and `bash` blocks run in order. Commands that need real data are in `sh` blocks."""
    monkeypatch.chdir(tmp_path)
    for name, rows in (("reviews.csv", reviews(60, 0)), ("new.csv", reviews(9, 1))):
        write_csv(tmp_path / name, rows)
    write_contracts(tmp_path)
    blocks, scope = (
        re.findall(r"^```(python|bash)\n(.*?)^```", manual(*page), re.M | re.S),
        {},
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, scope)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True)
            assert (program, main(words)) == ("hier-select", 0)


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for cell in json.loads((ROOT / "docs/tutorial.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
    assert [record["label"] for record in scope["records"]] == list(scope["new"]["label"])
    assert (tmp_path / "out/notebook.html").exists()


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("reference.md", [settings.DataSettings, settings.ModelSettings]),
        (
            "bags.md",
            [
                bag_settings.BagDataSettings,
                bag_settings.BagModelSettings,
                bag_settings.BagTrainingSettings,
            ],
        ),
    ],
)
def test_every_key_is_documented(page, kinds):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [key for kind in kinds for key in kind.model_fields if f"`{key}`" not in text] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    links = [
        (page.parent / (file or page.name), heading)
        for page in pages
        for file, heading in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))
    ]
    assert links
    for target, heading in links:
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
