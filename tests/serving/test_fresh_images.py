import numpy as np
import pytest

from keras_vac.data.arrays import from_arrays
from keras_vac.data.manifest import Manifest
from keras_vac.serving.fresh_images import _known_to_be_fresh


@pytest.mark.parametrize(("unused", "source", "count"), [(1, "test", 20), (25, "validation", 25)])
def test_a_few_validation_images_that_a_run_left_out_are_no_sample(unused, source, count):
    images = np.random.default_rng(0).integers(0, 256, (3, 40, 8, 8, 3), np.uint8)
    names = ("train", "validation", "test")
    splits = {
        name: from_arrays(part, np.arange(40) % 2) for name, part in zip(names, images, strict=True)
    }
    seen = Manifest(
        train=frozenset(splits["train"].digests()),
        validation=frozenset(splits["validation"].digests()[unused:]),
    )
    fresh = _known_to_be_fresh(splits, seen).digests()
    assert len(fresh) == count
    assert set(fresh) <= set(splits[source].digests())
