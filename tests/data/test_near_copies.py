import json

import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.data.near_copies import clusters_of, sketch_of
from keras_vac.data.sources import read_source, with_test_split

NAMES = "blue", "green", "red"


def saved(picture, file, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file, **options)


def test_the_frames_of_a_burst_stay_on_one_side(landscape, tmp_path):
    for burst in range(30):
        for frame in range(5):
            label = burst % 3
            file = tmp_path / NAMES[label] / f"burst{burst}/{frame}.jpg"
            saved(landscape(burst, label, frame), file)
    parts = with_test_split(read_source(str(tmp_path), ["train", "test"]), seed=0)
    train = {file.parent.name for file in files_of(parts["train"])}
    test = {file.parent.name for file in files_of(parts["test"])}
    assert len(test) == 6
    assert not train & test


@pytest.mark.slow
def test_training_pictures_saved_again_are_left_out_of_a_field_and_the_report_says_so(
    landscape, tmp_path
):
    for number in range(70):
        picture = landscape(number, number % 3)
        name = f"{NAMES[number % 3]}/{number}"
        if number < 60:
            split = "train" if number < 54 else "test"
            saved(picture, tmp_path / f"photos/{split}/{name}.png")
        if number < 30 or number >= 60:
            saved(picture.resize((40, 40)), tmp_path / f"night/{name}.jpg", quality=70)
    run = vac.train(tmp_path / "photos", tmp_path / "run", epochs=1, image_size=16)
    results = vac.evaluate(run, tmp_path / "photos", ["clean"], field={"night": tmp_path / "night"})
    results.save(tmp_path / "out")
    written = json.loads((tmp_path / "out/results.json").read_text())
    assert written["models"]["run"]["field"]["night"]["images"] == 10
    assert "30 from night" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("frames", [26, 45])
def test_a_long_burst_is_one_cluster(frames, landscape):
    burst = [landscape(0, 0, frame % 12) for frame in range(frames)]
    others = [landscape(seed, 0) for seed in range(1, 200)]
    clusters = clusters_of([sketch_of(np.asarray(picture)) for picture in burst + others])
    assert len(set(clusters[:frames])) == 1
    assert len(set(clusters)) == 200


def test_a_fixed_cameras_pictures_are_not_all_one(landscape):
    belt = np.asarray(landscape(0, 0))
    random = np.random.default_rng(0)
    sketches = []
    for top, left in random.integers(44, size=(200, 2)):
        picture = belt.copy()
        picture[top : top + 3, left : left + 3] += 12
        sketches.append(sketch_of(picture))
    assert np.bincount(clusters_of(sketches)).max() < 10

    # Among unlike pictures, two of those very frames are near copies.
    unlike = [sketch_of(np.asarray(landscape(seed, 0))) for seed in range(1, 60)]
    clusters = clusters_of(sketches[:2] + unlike)
    assert clusters[0] == clusters[1]


@pytest.mark.slow
def test_among_many_sketches_the_planted_pairs_are_found_and_no_others():
    random = np.random.default_rng(0)
    bits = random.random((20_000, 256)) < 0.5
    bits[:500] = bits[500:1000] ^ (random.random((500, 256)) < 0.06)
    clusters = clusters_of([f"~{np.packbits(row).tobytes().hex()}808080" for row in bits])
    assert (clusters[:500] == clusters[500:1000]).all()
    assert len(set(clusters)) == 19_500
