"""Small sets in the published layouts. A picture's colour is the class that the model answers."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac.corruptions import BENCHMARK, GROUPS
from keras_vac.data.classes import Classes
from keras_vac.evaluation.budget import Budget
from keras_vac.evaluation.suites.mce import mce_block
from keras_vac.images.framing import Framing

LABELS = np.array([0, 1, 2, 0, 1, 2])
# How many of the six images are made wrong in each cell.
WRONG = {
    name: [(row + severity) % 7 for severity in range(1, 6)] for row, name in enumerate(BENCHMARK)
}


def pictures(wrong=0):
    answers = np.where(np.arange(6) < wrong, (LABELS + 1) % 3, LABELS)
    images = np.zeros((6, 16, 16, 3), np.uint8)
    # At the edge, where a second crop would lose it.
    images[:, :2] = 255 * np.eye(3)[answers][:, None, None]
    return images


def top_edge(images):
    return images[:, 0].mean(1)


def write_classes(folder, images, names="abc"):
    for index, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        if label < len(names):
            (folder / names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(
                folder / names[label] / f"{index}.JPEG", quality=95, subsampling=0
            )


@pytest.fixture
def arrays(tmp_path):
    np.save(tmp_path / "labels.npy", np.tile(LABELS, 5).astype(np.uint8))
    for name, counts in WRONG.items():
        np.save(tmp_path / f"{name}.npy", np.concatenate([pictures(count) for count in counts]))
    return tmp_path


@pytest.fixture
def tree(tmp_path):
    for group, names in GROUPS.items():
        # A corruption may lie in its group's folder, or at the top.
        parent = tmp_path / "C" if group == "blur" else tmp_path / "C" / group
        for name in names:
            for severity, count in enumerate(WRONG[name], 1):
                write_classes(parent / name / str(severity), pictures(count))
    (tmp_path / "C/zoom_blur/2/a/.DS_Store").touch()
    return tmp_path / "C"


def scored(source, clean=None, **options):
    model = vac.Classifier(top_edge, class_names=list("abc"), crop_fraction=0.5)
    clean = clean or (pictures()[::-1], LABELS[::-1])  # In another order than the corrupted ones.
    results = vac.evaluate({"m": model}, clean, ["corruptions"], corruptions_from=source, **options)
    return results.to_dict()["models"]["m"]["corruptions"]


@pytest.mark.parametrize("layout", ["arrays", "tree"])
def test_each_cell_is_read_from_its_own_place(layout, request):
    source = request.getfixturevalue(layout)
    block = scored(source)
    assert block["errors"] == {
        name: [100 * count / 6 for count in counts] for name, counts in WRONG.items()
    }
    assert block["source"] == f"files in {source.name}"
    assert "alexnet_mce" not in block


def test_a_tree_serves_a_subset_of_its_classes(tree, tmp_path):
    write_classes(tmp_path / "clean", pictures(), names="ab")
    block = scored(tree, tmp_path / "clean")
    assert block["images"] == 4
    assert block["errors"]["gaussian_noise"] == [25, 50, 50, 75, 100]


@pytest.mark.parametrize(
    ("layout", "damage", "message"),
    [
        ("arrays", lambda root: (root / "fog.npy").unlink(), "lacks fog.npy"),
        (
            "arrays",
            lambda root: np.save(root / "fog.npy", np.load(root / "fog.npy")[:24]),
            "fog.npy has the wrong length",
        ),
        (
            "arrays",
            lambda root: (root / "fog.npy").write_bytes((root / "fog.npy").read_bytes()[:900]),
            "cut short",
        ),
        (
            "arrays",
            lambda root: np.save(root / "labels.npy", LABELS),
            "labels.npy has the wrong length",
        ),
        (
            "arrays",
            lambda root: np.save(root / "labels.npy", np.tile(LABELS * 40, 5)),
            "81 classes",
        ),
        ("tree", lambda root: shutil.rmtree(root / "weather/fog"), "lacks fog"),
        ("tree", lambda root: shutil.rmtree(root / "weather/fog/4"), "lacks the severities fog/4"),
        ("tree", lambda root: shutil.rmtree(root / "weather/fog/4/b"), "lacks the class 'b'"),
        ("tree", lambda root: (root / "weather/fog/4/b/1.JPEG").unlink(), "wrong length.*5 images"),
    ],
)
@pytest.mark.slow
def test_an_incomplete_set_gives_no_figure(layout, damage, message, request):
    source = request.getfixturevalue(layout)
    damage(source)
    with pytest.raises(vac.InputError, match=message):
        scored(source)


def test_a_model_with_alexnets_errors_has_a_normalised_mce_of_100():
    # For each 1,000 images.
    published = [886, 894, 923, 820, 826, 786, 798, 867, 827, 819, 565, 853, 646, 718, 607]
    trial = SimpleNamespace(
        classes=Classes(np.arange(1000), range(1000)),
        framing=Framing((224, 224)),
        images=range(1000),
        groups=None,
    )
    wrong = np.array([[np.arange(1000) < count] * 5 for count in published])
    block = mce_block(trial, wrong, Budget(75, 0), "generated", "imagenet")
    assert block["alexnet_mce"] == pytest.approx(100, abs=0.03)


def test_a_budget_of_cells_reads_the_same_mistakes(arrays):
    picks = Budget(30, 0).picks(0, len(LABELS))
    wrong = np.arange(len(LABELS)) < np.array(list(WRONG.values()))[..., None]
    expected = 100 * (wrong & picks).sum(axis=2) / picks.sum(axis=2)
    assert not np.allclose(expected, 100 * wrong.mean(axis=2))
    block = scored(arrays, cells=30)
    np.testing.assert_allclose(list(block["errors"].values()), expected)
    assert block["mce"] == pytest.approx(100 * wrong[picks].mean())


@pytest.mark.slow
def test_a_run_that_pooled_the_test_images_is_refused(arrays, npz, tmp_path):
    run = vac.train(npz, tmp_path / "run", epochs=1, limit=6, resplit=True)
    with pytest.raises(vac.InputError, match="trained with --resplit"):
        vac.evaluate(run, npz, ["corruptions"], corruptions_from=arrays)
