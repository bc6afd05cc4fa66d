"""No score comes from an image that the model trained on."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.evaluation.selection import Selection


def scored(model, data, **options):
    return vac.evaluate({"m": model}, data, "clean", **options).to_dict()["models"]["m"]


def counts(run):
    return json.loads((run / "config.json").read_text())["data"]["images"]


@pytest.fixture
def train(tmp_path, command):
    def run(data, *flags):
        status, output, errors = command(
            "train", f"--data={data}", f"--output={tmp_path / 'run'}", "--epochs=1", *flags
        )
        assert status == 0
        return tmp_path / "run", output, errors

    return run


@pytest.mark.slow
def test_a_resplit_folder_is_known_under_any_name_and_after_a_change(photos, train, tmp_path):
    for seed, split in enumerate(["train", "val"]):
        photos(tmp_path / "ph" / split, count=10, seed=seed)
    run, _, _ = train(tmp_path / "ph", "--resplit")
    first = scored(run, tmp_path / "ph")["images"]
    held_out = counts(run)["test"]
    assert first["count"] == held_out == 9
    renamed = shutil.copytree(tmp_path / "ph", tmp_path / "renamed")
    assert scored(run, renamed)["images"]["fingerprint"] == first["fingerprint"]

    Image.new("RGB", (16, 16), "blue").save(tmp_path / "ph/train/blue/0 new.png")
    assert scored(run, tmp_path / "ph")["images"]["count"] == held_out + 1

    files = sorted(renamed.glob("*/*/*.png"))
    for file in files:  # The same pixels, in other bytes.
        Image.open(file).copy().save(file, compress_level=0)
    shutil.copytree(renamed / "train", renamed / "val", dirs_exist_ok=True)
    vac.export(run, tmp_path / "served")
    assert scored(tmp_path / "served", renamed / "val")["images"]["count"] == held_out
    arrays = np.array([Image.open(file) for file in files]), np.zeros(len(files))
    assert scored(run, arrays)["images"]["count"] == held_out
    assert scored(run, arrays, score_seen=True)["images"]["count"] == 60


@pytest.mark.slow
def test_a_resplit_npz_is_known_under_another_name(npz, train, tmp_path):
    run, _, _ = train(npz, "--resplit")
    first = scored(run, npz)["images"]
    renamed = scored(run, shutil.copy(npz, tmp_path / "other.npz"))["images"]
    assert (first["fingerprint"], first["count"]) == (renamed["fingerprint"], counts(run)["test"])
    assert scored(run, npz, split="train")["images"]["count"] == counts(run)["train"]


@pytest.mark.slow
def test_copies_fall_on_one_side(photos, train, tmp_path):
    for file in list(photos(tmp_path / "flat", count=10).glob("*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    run, output, errors = train(tmp_path / "flat")
    images = scored(run, tmp_path / "flat")["images"]
    assert images["count"] == counts(run)["test"] == 12
    assert images["fingerprint"][:8] in output
    assert "Warning" not in errors


@pytest.mark.slow
def test_copies_across_the_users_own_splits_are_counted_and_left_out(photos, train, tmp_path):
    for seed, split in enumerate(["train", "test"]):
        photos(tmp_path / "ph" / split, seed=seed)
    shutil.copytree(tmp_path / "ph/train/red", tmp_path / "ph/test/red/more")
    run, output, errors = train(tmp_path / "ph")
    assert "Leaving out 5 images" in errors
    assert "Images: 15," in output
    assert "5 from these" in " ".join(output.split())
    assert scored(run, tmp_path / "ph")["images"]["count"] == 15
    with pytest.raises(vac.InputError, match="--score_seen"):
        scored(run, tmp_path / "ph/train")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("val/red/up", ".."),
        ("val/red/up", "../../train"),
        ("val/red/up", "../blue"),
        ("val/up", ".."),
    ],
)
@pytest.mark.slow
def test_a_link_does_not_bring_in_other_classes(link, target, photos, colour_model, tmp_path):
    for seed, split in enumerate(["train", "val"]):
        photos(tmp_path / "ph" / split, seed=seed)
    (tmp_path / "ph" / link).symlink_to(target)
    (tmp_path / "ph/val/red/more").symlink_to(photos(tmp_path / "elsewhere", seed=2) / "red")
    clean = scored(colour_model(), tmp_path / "ph")["clean"]
    assert (clean["images"], clean["error"]) == (20, 0)


@pytest.mark.parametrize("classes", [range(12), [2, 10]])
def test_numbered_folders_are_a_models_numbered_outputs(classes, tmp_path):
    for number in classes:
        (tmp_path / str(number)).mkdir()
        Image.new("L", (8, 8), number).save(tmp_path / str(number) / "a.png")

    def nearest_to_the_grey_level(images):
        return -abs(images[:, 0, 0, :1] - np.arange(12))

    assert scored(nearest_to_the_grey_level, tmp_path)["clean"]["error"] == 0


def test_a_group_is_left_out_with_the_copy_that_it_holds(pictures):
    images, labels = pictures(6)
    grouped = replace(Split.of(images, labels, None), groups=np.array([0, 0, 1, 1, 2, 2]))
    trained_on = Manifest.of(grouped.take(np.array([2])))
    model = SimpleNamespace(seen=trained_on, run=None, model=SimpleNamespace(recorded={}))
    assert Selection().images(grouped, [model]).rows.tolist() == [0, 1, 4, 5]
