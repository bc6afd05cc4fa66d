import numpy as np
import pytest

from keras_vac import InputError
from keras_vac.data.arrays import from_arrays, read_npz
from keras_vac.data.sources import SPLITS, read_source, resplit
from keras_vac.data.split import Split

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
LABELS = np.array([0, 1, 2, 2, 1, 0])


@pytest.mark.parametrize(
    "labels", [LABELS, LABELS[:, None], np.eye(3)[LABELS], LABELS.astype("f4"), LABELS.tolist()]
)
def test_labels_as_people_save_them(labels):
    assert from_arrays(IMAGES, labels).labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    "images", [IMAGES.astype("i8"), IMAGES.astype("f4"), IMAGES / 255, (IMAGES / 255).astype("f2")]
)
def test_pixels_as_people_save_them(images):
    np.testing.assert_array_equal(from_arrays(images, LABELS).pictures, IMAGES, strict=True)


def test_grey_without_a_channel_axis():
    np.testing.assert_array_equal(
        from_arrays(IMAGES[..., 0], LABELS).pictures, IMAGES[..., :1], strict=True
    )


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES / 127.5 - 1, LABELS, "ambiguous range"),
        (IMAGES / 50, LABELS, "ambiguous range"),
        (IMAGES * np.nan, LABELS, "nan"),
        (IMAGES.astype("u2") * 257, LABELS, "65535|6.55e"),
        (IMAGES.transpose(0, 3, 1, 2), LABELS, "channels first"),
        (IMAGES.reshape(6, -1), LABELS, r"shape \(6, 240\)"),
        (IMAGES[0], LABELS, r"shape \(8, 10, 3\)"),
        (IMAGES[:0], LABELS[:0], "at least one image"),
        (IMAGES, LABELS[:5], "6 images but y has 5"),
        (IMAGES, LABELS - 1, r"y\[0\] is -1, out of range"),
        (IMAGES, LABELS / 2, r"y\[1\] is 0.5"),
        (IMAGES, np.ones((6, 3)), "not one-hot"),
        (IMAGES, list("abccba"), "class numbers"),
    ],
)
def test_bad_arrays(images, labels, message):
    with pytest.raises(InputError, match=message):
        from_arrays(images, labels)


def test_npz_is_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    np.savez(tmp_path / "a.npz", x_test=np.array([Trap()]), y_test=[0])
    with pytest.raises(InputError, match="never unpickled"):
        read_npz(tmp_path / "a.npz", ["test"])
    assert not (tmp_path / "ran").exists()


def test_damaged_or_incomplete_npz(tmp_path, npz):
    (tmp_path / "cut.npz").write_bytes(npz.read_bytes()[:999])
    with pytest.raises(InputError, match=r"not a whole \.npz"):
        read_npz(tmp_path / "cut.npz", SPLITS)
    np.savez(tmp_path / "other.npz", images=IMAGES)
    with pytest.raises(InputError, match="no x_train, only images"):
        read_npz(tmp_path / "other.npz", SPLITS)


def numbered(class_sizes):
    in_order = np.repeat(np.arange(len(class_sizes)), class_sizes)
    labels = np.random.default_rng(0).permutation(in_order)
    return Split.of(np.arange(len(labels)), labels, None)


def test_limit_is_balanced_and_seeded():
    split = numbered([100, 50, 3])
    assert np.bincount(split.limited(23, seed=0).labels).tolist() == [10, 10, 3]
    first = split.limited(23, seed=0).rows.tolist()
    assert split.limited(23, seed=0).rows.tolist() == first
    assert split.limited(23, seed=1).rows.tolist() != first


def test_resplit_is_70_15_15_in_every_class_and_loses_nothing():
    whole = numbered([100, 200])
    parts = resplit(
        {"train": whole.take(np.arange(120)), "test": whole.take(np.arange(120, 300))}, seed=0
    )
    class_sizes = [np.bincount(parts[name].labels).tolist() for name in SPLITS]
    assert class_sizes == [[70, 140], [15, 30], [15, 30]]
    pairs = []
    for part in parts.values():
        pairs += [(part.picture(index), part.labels[index]) for index in range(len(part))]
    assert sorted(pairs) == list(enumerate(whole.labels))


def test_the_sample():
    splits = read_source("sample", SPLITS)
    assert splits["train"].pictures.shape == (10_000, 32, 32, 1)
    assert np.bincount(splits["test"].labels).tolist() == [100] * 10
    first_label = splits["train"].labels[0]
    assert splits["train"].class_names[first_label] == "Ankle boot"  # Fashion-MNIST's first image.
