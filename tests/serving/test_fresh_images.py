"""A bound is fitted on independent pictures new to the model, and outlasts exporting again."""

import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.formats.opening import open_model
from keras_vac.results.risk import PILOT_SHARE, fit_threshold
from keras_vac.serving.fresh_images import fresh_images

pytestmark = pytest.mark.slow

BURSTS = 50
BURST_LENGTH = 10


def can_abstain(export):
    return open_model(export).model.can_abstain


def test_a_folder_that_a_foreign_model_may_have_trained_on_is_refused(
    colour_model, photos, tmp_path, refusal, command
):
    model = tmp_path / "birds.keras"
    colour_model().save(model)
    data = photos(tmp_path / "photos", count=15)
    export = tmp_path / "out"
    arguments = ("export", model, f"--data={data}", "--max_risk=20", f"--output={export}")
    assert "--held_out" in refusal(*arguments)
    assert command(*arguments, "--held_out")[0] == 0
    assert can_abstain(export)


@pytest.mark.parametrize(("keep", "folder", "count"), [("last", "val", 9), ("best", "test", 6)])
def test_pictures_that_chose_the_epoch_do_not_count(keep, folder, count, photos, tmp_path):
    data = tmp_path / "photos"
    for seed, split in enumerate(("train", "val", "test")):
        photos(data / split, count=2 + seed, seed=seed)
    run = vac.train(data, tmp_path / "run", epochs=1, keep=keep)
    for model in (run, run / "saved_model/1"):
        files = files_of(fresh_images(open_model(model), data, (), held_out=False))
        assert [file.parent.parent.name for file in files] == [folder] * count


def share_of_false_bounds(bursts):
    """How often a bound of 10% is claimed from pictures of these bursts.

    Whole bursts are right or wrong together, 11 in 100 of them wrong, so every such bound is false.
    """
    random = np.random.default_rng(0)
    pilot_size = int(PILOT_SHARE * len(bursts))
    confidences = np.ones(len(bursts))
    claims = []
    for _ in range(300):
        burst_is_wrong = random.random(BURSTS) < 0.11
        wrong = burst_is_wrong[bursts[pilot_size:]]
        try:
            fit_threshold(confidences[:pilot_size], confidences[pilot_size:], wrong, 0.1)
        except vac.InputError:
            claims.append(False)
        else:
            claims.append(True)
    return np.mean(claims)


def test_the_bound_holds_for_bursts(colour_model, photos, tmp_path):
    every_burst = np.repeat(np.arange(BURSTS), BURST_LENGTH)
    files = sorted(photos(tmp_path, count=167).glob("*/*"))[: len(every_burst)]
    rows = ["file,label,group"]
    for file, burst in zip(files, every_burst, strict=True):
        rows.append(f"{file},{file.parent.name},burst{burst}")
    (tmp_path / "list.csv").write_text("\n".join(rows))

    images = fresh_images(open_model(colour_model()), tmp_path / "list.csv", (), held_out=True)
    kept_bursts = images.groups[images.rows]
    assert sorted(kept_bursts) == list(range(BURSTS))
    assert share_of_false_bounds(kept_bursts) <= 0.05 < share_of_false_bounds(every_burst)


@pytest.mark.parametrize("name", ["served", "birds.onnx"])
def test_abstaining_is_dropped_only_on_request(name, colour_model, pictures, tmp_path):
    def assert_refused(source, target, **options):
        with pytest.raises(vac.InputError, match="can abstain, and this one could not"):
            vac.export(source, target, **options)

    model = colour_model()
    target = tmp_path / name
    careful = vac.export(model, target, data=pictures(45), held_out=True, max_risk=20)
    assert_refused(model, target, overwrite=True)
    if name == "served":
        assert_refused(model, target, version=2)
        assert_refused(careful, tmp_path / "other.tflite")
    assert can_abstain(target)

    vac.export(model, target, overwrite=True, max_risk=100)
    assert not can_abstain(target)
