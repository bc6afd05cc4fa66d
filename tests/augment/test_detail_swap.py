import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage, stats

from keras_vac.augment import DetailSwap

IMAGES = np.random.default_rng(0).integers(90, 160, (3, 12, 20, 3), np.uint8)


def detail(image, sigma):
    radius = int(np.ceil(3 * sigma))
    return image - ndimage.gaussian_filter(
        image.astype(float), sigma, mode="mirror", radius=radius, axes=(0, 1)
    )


def test_an_image_trades_a_uniform_part_of_its_detail_for_a_partners():
    changes = {
        (partner, sigma): (detail(IMAGES[partner], sigma) - detail(IMAGES[0], sigma)).ravel()
        for partner in (1, 2)
        for sigma in (0.5, 0.75, 1)
    }
    random, parts = np.random.default_rng(1), {}
    for _ in range(300):
        change = (DetailSwap(share=1)(IMAGES, None, random)[0][0] - IMAGES[0]).ravel()
        if np.abs(change).max() > 0.1:  # It may draw itself.
            fits = {key: change @ whole / (whole @ whole) for key, whole in changes.items()}
            (match,) = (
                key
                for key, part in fits.items()
                if np.allclose(change, part * changes[key], atol=1e-3)
            )
            parts.setdefault(match, []).append(fits[match])
    assert parts.keys() == changes.keys()
    assert stats.kstest(np.concatenate(list(parts.values())), "uniform").pvalue > 0.01


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_dataset_keeps_its_labels_and_its_range(share):
    images = np.random.default_rng(0).random((1000, 6, 6, 1), np.float32)
    batches = tf.data.Dataset.from_tensors((images, np.arange(1000)))
    swapped, labels = next(DetailSwap(share, value_range=(0, 1)).apply(batches).as_numpy_iterator())
    assert labels.tolist() == list(range(1000)) and swapped.dtype == np.float32
    assert swapped.min() >= 0 and swapped.max() <= 1
    assert (swapped != images).any(axis=(1, 2, 3)).mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize(
    "options", [{"share": 1.5}, {"share": float("nan")}, {"value_range": (1, 0)}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DetailSwap(**options)
