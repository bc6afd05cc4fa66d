"""A bound is fitted on independent pictures that had no part in the model, and is not lost by exporting again."""

import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.formats.opening import open_model
from keras_vac.results.risk import fit_threshold
from keras_vac.serving.fresh_images import fresh_images


def test_a_folder_that_a_foreign_model_may_have_trained_on_is_refused(
    colour_model, photos, tmp_path, refusal, command
):
    colour_model().save(tmp_path / "birds.keras")
    data = photos(tmp_path / "photos", count=15)
    arguments = (
        "export",
        tmp_path / "birds.keras",
        f"--data={data}",
        "--max_risk=20",
        f"--output={tmp_path / 'out'}",
    )
    assert "--held_out" in refusal(*arguments)
    assert command(*arguments, "--held_out")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("keep", "home", "count"), [("last", "val", 9), ("best", "test", 6)])
def test_pictures_that_chose_the_epoch_do_not_count(keep, home, count, photos, tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        photos(tmp_path / "photos" / split, count=2 + seed, seed=seed)
    run = vac.train(tmp_path / "photos", tmp_path / "run", epochs=1, keep=keep)
    for model in (run, run / "saved_model/1"):
        files = files_of(fresh_images(open_model(model), tmp_path / "photos", (), held_out=False))
        assert [file.parts[-3] for file in files] == [home] * count


def test_the_bound_holds_for_bursts(colour_model, photos, tmp_path):
    """Whole bursts are right or wrong together, 11 in 100 of them wrong, so every bound of 10% is broken."""
    files = sorted(photos(tmp_path, count=167).glob("*/*"))[:500]
    rows = [f"{file},{file.parent.name},burst{number // 10}" for number, file in enumerate(files)]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,group", *rows]))
    images = fresh_images(open_model(colour_model()), tmp_path / "list.csv", (), held_out=True)
    bursts = images.groups[images.rows]
    assert sorted(bursts) == list(range(50))

    random, broken = np.random.default_rng(0), 0
    for _ in range(300):
        wrong = (random.random(50) < 0.11)[bursts][12:]
        try:
            fit_threshold(np.ones(12), np.ones(38), wrong, 0.1)
            broken += 1
        except vac.InputError:
            pass
    assert broken <= 15


@pytest.mark.parametrize("name", ["served", "birds.onnx"])
def test_abstaining_is_dropped_only_on_request(name, colour_model, pictures, tmp_path):
    model = colour_model()
    careful = vac.export(model, tmp_path / name, data=pictures(45), held_out=True, max_risk=20)
    attempts = [(model, tmp_path / name, {"overwrite": True})]
    if name == "served":
        attempts += [
            (model, tmp_path / name, {"version": 2}),
            (careful, tmp_path / "other.tflite", {}),
        ]
    for source, target, options in attempts:
        with pytest.raises(vac.InputError, match="can abstain, and this one could not"):
            vac.export(source, target, **options)
    assert not open_model(
        vac.export(model, tmp_path / name, overwrite=True, max_risk=100)
    ).model.can_abstain
