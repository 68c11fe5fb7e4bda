"""An output never replaces an input, and a save never leaves less than one whole model."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import hier_select
from hier_select import InputError
from hier_select.utils.atomic import finish_save, private_like, refuse_same_file

from .models import ROOT, TEXTS

STORED = ROOT / "tests/fixtures/format-3"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "other").mkdir()
    for name in ("in/deep/a.txt", "linked.txt", "other/b.txt", "earlier.csv"):
        (tmp_path / name).write_text("The soup was awful.")
    (tmp_path / "in/link.txt").symlink_to(tmp_path / "linked.txt")
    (tmp_path / "in/more").symlink_to(tmp_path / "other")
    (tmp_path / "in/self").symlink_to(tmp_path / "in")
    (tmp_path / "alias").symlink_to(tmp_path / "in")
    os.link(tmp_path / "in/deep/a.txt", tmp_path / "hard.txt")
    return tmp_path / "in"


@pytest.mark.parametrize(
    "output", ["in/deep/a.txt", "alias/deep/../deep/a.txt", "hard.txt", "linked.txt", "other/b.txt"]
)
def test_no_file_of_an_input_folder_is_replaced_under_any_name(folder, output):
    with pytest.raises(InputError, match="would be overwritten"):
        hier_select.predict(STORED / "ngrams", folder, html=folder.parent / output)
    assert (folder.parent / output).read_text() == "The soup was awful."


def test_only_inputs_and_other_outputs_are_guarded(folder):
    refuse_same_file(folder, folder / "new.csv", folder.parent / "earlier.csv", None, "-")
    refuse_same_file([str(folder / "new.csv")], folder / "new.csv")  # That string is a text.
    for names in (
        ([folder / "deep/a.txt"], folder.parent / "hard.txt"),
        (None, folder / "new.csv", folder.parent / "alias/new.csv"),
    ):
        with pytest.raises(InputError, match="named twice"):
            refuse_same_file(*names)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_recipe_is_not_replaced_by_the_models(tmp_path, refusal, overwrite):
    recipe = f"training: {{output_dir: '{tmp_path}', overwrite_output_dir: {overwrite}}}\n"
    (tmp_path / "recipe.yaml").write_text(recipe)
    assert "your own recipe" in refusal("train", tmp_path / "recipe.yaml", "--data.path", "a.csv")
    assert (tmp_path / "recipe.yaml").read_text() == recipe


@pytest.mark.parametrize("is_kill", [False, True])
def test_an_interrupted_save_leaves_one_whole_model(tmp_path, monkeypatch, is_kill):
    old, new = (hier_select.load(STORED / name) for name in ("ngrams", "ngrams_labels"))
    replace, found = Path.replace, []
    for step in range(5):
        folder, moves = tmp_path / str(step), []
        old.save(folder)

        def interrupted(file, target, step=step, folder=folder, moves=moves):
            moves.append(file)
            if len(moves) != step + 1:
                return replace(file, target)
            shutil.copytree(folder, f"{folder}-killed")  # What a kill would leave.
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            try:
                new.save(folder, overwrite=True)
            except KeyboardInterrupt:
                left = Path(f"{folder}-killed") if is_kill else folder
                if is_kill:
                    finish_save(left)
                found.append(hier_select.load(left)(TEXTS))
    assert found == [new(TEXTS)] * 4  # One for each file.


def test_a_saved_model_is_no_more_readable_than_the_one_it_replaces(tmp_path):
    model = hier_select.load(STORED / "ngrams")
    model.save(tmp_path)
    (tmp_path / "tokenizer.json").unlink()  # A file that replaces none follows the config.
    for file in tmp_path.iterdir():
        file.chmod(0o600)
    model.save(tmp_path, overwrite=True)
    assert {mode(file) for file in tmp_path.iterdir()} == {0o600}


def test_a_folder_can_be_as_private_as_a_file(tmp_path):
    (tmp_path / "rows.csv").touch()
    (tmp_path / "project").mkdir()
    for allowed, wanted in ((0o644, 0o755), (0o640, 0o750), (0o400, 0o700)):
        (tmp_path / "project").chmod(0o755)
        (tmp_path / "rows.csv").chmod(allowed)
        private_like(tmp_path / "project", tmp_path / "rows.csv", tmp_path / "absent")
        assert mode(tmp_path / "project") == wanted
