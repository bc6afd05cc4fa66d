"""Releases that must not pass."""

import copy

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac.results.gate import compared
from keras_vac.results.gate_faults import faults_against
from keras_vac.results.statistics import error_interval, paired_interval


def entry_of(model, data, **options):
    return vac.evaluate({"m": model}, data, ["clean"], **options).to_dict()["models"]["m"]


def worse(old, new):
    return [one.measure for one in compared({"m": old}, {"m": new}) if one.least_rise > 0]


@pytest.fixture
def gate(command, tmp_path):
    """Score a release, and then a candidate against it, with the flags `then` if they differ.

    Returns the candidate's status, errors and summary.
    """

    def run(release, candidate, *flags, then=()):
        last = tmp_path / "last"
        assert command("evaluate", release, "--suites=clean", *flags, f"--output={last}")[0] == 0
        gate_flags = f"--baseline={last}", f"--summary={tmp_path / 'summary.md'}"
        candidate_flags = *(then or flags), *gate_flags, f"--output={tmp_path / 'out'}"
        status, _, errors = command("evaluate", candidate, "--suites=clean", *candidate_flags)
        return status, errors, (tmp_path / "summary.md").read_text("utf-8")

    return run


def test_a_rare_class_that_is_lost():
    labels = np.repeat([0, 1, 2], [300, 300, 11])
    images = np.zeros((611, 8, 8, 3), np.uint8)
    images[:, 0, 0, 0], images[:, 0, 0, 1] = np.divmod(np.arange(611), 256)

    def wrong_on(numbers):
        answers = (labels + np.isin(np.arange(611), numbers)) % 3

        def model(batch):
            image_numbers = (256 * batch[:, 0, 0, 0] + batch[:, 0, 0, 1]).astype(int)
            return 9 * np.eye(3)[answers[image_numbers]]

        return model

    old = entry_of(wrong_on([*range(20), 600, 601, 602]), (images, labels))
    new = entry_of(wrong_on([*range(10, 24), *range(600, 611)]), (images, labels))
    assert worse(old, new) == ["clean error on 2"]
    assert worse(old, old) == []


def test_more_wrong_answers_fewer_answers_or_no_abstaining(colour_model, pictures):
    plain = entry_of(colour_model(), pictures(300))

    def answering(share, error):
        entry = copy.deepcopy(plain)
        entry["risk"]["answered"] = {
            "clean": {"share": share, "error": error, "interval": [error - 4, error + 4]}
        }
        return entry

    assert worse(answering(80, 12), answering(80, 32)) == ["error on answered images (clean)"]
    assert worse(answering(80, 12), answering(20, 12)) == ["the share not answered (clean)"]
    assert worse(answering(80, 12), answering(78, 14)) == []
    assert "cannot abstain" in next(faults_against(answering(80, 12), plain))


@pytest.mark.slow
def test_a_field_that_is_spelt_otherwise(gate, colour_model, photos, tmp_path):
    model = tmp_path / "m.keras"
    colour_model().save(model)
    data = photos(tmp_path / "photos", count=10)
    flags = f"--data={data}", f"--field=night={data}"
    status, errors, _ = gate(model, model, *flags, then=(flags[0], f"--field=Night={data}"))
    assert status == 1
    assert "lacks the baseline's error on night" in errors


@pytest.mark.slow
def test_a_saved_model_that_refuses_the_files(gate, colour_model, photos, tmp_path):
    for file in list(photos(tmp_path / "photos", count=10).glob("*/*")):
        Image.open(file).save(file.with_suffix(".tiff"))
        file.unlink()
    served = vac.export(colour_model(), tmp_path / "served")
    status, errors, summary = gate(served, served, f"--data={tmp_path / 'photos'}")
    assert status == 1
    assert "refuses 30 of 30 files" in errors
    assert "disagrees with evaluation on 30" in summary


@pytest.mark.slow
def test_a_tflite_file_whose_outputs_change_order(gate, colour_model, npz, tmp_path):
    model = colour_model()
    old = vac.export(model, tmp_path / "old.tflite", ["blue", "green", "red"])
    model.set_weights([weight[..., ::-1] for weight in model.get_weights()])
    new = vac.export(model, tmp_path / "new.tflite", ["red", "green", "blue"])
    status, errors, _ = gate(old, new, f"--data={npz}")
    assert status == 1
    assert "outputs in another order" in errors


def test_too_few_pictures(gate, colour_model, npz, tmp_path):
    colour_model().save(tmp_path / "good.keras")
    colour_model(gain=0).save(tmp_path / "constant.keras")
    status, errors, _ = gate(
        tmp_path / "good.keras", tmp_path / "constant.keras", f"--data={npz}", "--limit=4"
    )
    assert status == 1
    assert "too few to see a rise" in errors


@pytest.mark.slow
def test_the_manuals_gate_works_on_a_flat_folder(gate, colour_model, photos, tmp_path):
    colour_model().save(tmp_path / "birds.keras")
    data = photos(tmp_path / "photos", count=50)
    run = vac.train(
        data, tmp_path / "run", model=tmp_path / "birds.keras", epochs=1, learning_rate=0
    )
    status, _, summary = gate(
        tmp_path / "birds.keras", run, f"--data={data}", "--suites=corruptions", "--cells=15"
    )
    assert status == 0
    assert "Passed" in summary
    assert "cannot be compared" in summary


def test_intervals_over_bursts_cover():
    random = np.random.default_rng(0)
    bursts = np.arange(500) // 10
    hits = np.zeros(2)
    for _ in range(300):
        first, second = (random.random((2, 50)) < 0.2)[:, bursts]
        low, high = error_interval(first, bursts)
        least, most = paired_interval(first, second, bursts)
        hits += low <= 20 <= high, least <= 0 <= most
    assert (hits >= 276).all()


def test_a_lists_groups_widen_its_intervals_and_a_field_has_all_its_rows(
    colour_model, photos, tmp_path
):
    files = sorted(photos(tmp_path, count=20).glob("*/*"))
    columns = {
        "bursts": ("group", np.arange(60) // 10),
        "night": ("split", (["test"] + ["train"] * 9) * 6),
    }
    for name, (heading, cells) in columns.items():
        rows = [
            f"{file},{file.parent.name},{cell}" for file, cell in zip(files, cells, strict=True)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"file,label,{heading}", *rows]))
    entry = entry_of(
        colour_model(), tmp_path / "bursts.csv", field={"night": tmp_path / "night.csv"}
    )
    assert entry["field"]["night"]["images"] == 60
    # Wilson's upper end for no mistake in n is z² / (n + z²).
    assert entry["clean"]["interval"][1] == pytest.approx(100 * 3.8415 / (6 + 3.8415), abs=0.01)
