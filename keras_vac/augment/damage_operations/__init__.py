"""The operations of `Damage`.

They share no code or table with the corruptions that models are scored under. Each takes an
(H, W, C) uint8 image, a strength from 0 to 1, and a generator. Lengths follow the image's size.
Runs record the operations by the names of their functions.
"""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from keras_vac._utils.types import Picture
from keras_vac.augment.damage_operations import camera, generic

SECOND_OPERATION_PROBABILITY = 0.35


class Operation(NamedTuple):
    """`resembles` names the scored corruptions that a model trained on it has in part seen."""

    change: Callable[[Picture, float, Generator], Picture]
    resembles: tuple[str, ...] = ()


FAMILIES = {
    "generic": [
        Operation(generic.random_filter),
        Operation(generic.tone_curve, ("brightness", "saturate", "colour_cast", "gamma")),
        Operation(generic.contrast, ("contrast",)),
        Operation(generic.warp, ("elastic_transform", "glass_blur")),
        Operation(generic.random_field, ("gaussian_noise", "speckle_noise", "fog", "dirty_lens")),
        Operation(generic.veil, ("fog", "frost", "contrast", "dirty_lens")),
        Operation(generic.specks, ("impulse_noise", "snow", "spatter", "rain")),
    ],
    "camera": [
        Operation(camera.defocus, ("defocus_blur", "gaussian_blur", "glass_blur", "blur")),
        Operation(camera.shake, ("motion_blur", "zoom_blur", "shake")),
        Operation(camera.exposure, ("brightness", "low_light", "overexposure", "colour_cast")),
        Operation(
            camera.sensor_noise, ("gaussian_noise", "shot_noise", "speckle_noise", "low_light")
        ),
        Operation(camera.resolution, ("pixelate", "low_resolution")),
        Operation(camera.jpeg, ("jpeg_compression",)),
    ],
}
