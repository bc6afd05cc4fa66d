"""The table of networks, and the function that builds one by name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_vac._utils.errors import InputError, check_name, check_whole, suggestion

if TYPE_CHECKING:
    import keras

ImageSize = int | tuple[int, int]

CIFAR_PIXELS = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.2470, 0.2435, 0.2616)}
IMAGENET_PIXELS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# The same in every channel, without which patch_norm="dual" would not cancel a gain and an offset exactly.
CENTRED_PIXELS = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
_FILES = {
    "preact_resnet": "resnet",
    "cifar_resnet": "resnet",
    "hybrid_vit": "vit",
    "efficientnet": "mobilenet",
}
_FILES |= dict.fromkeys(("quick_cnn", "all_conv"), "small_cnns") | {"dinov2": "vit"}
_FILES |= dict.fromkeys(("mobilenet_v3", "efficientnet_b0"), "phone")


@dataclass(frozen=True)
class Network:
    """A row of the table.

    Attributes:
        builder: The function, in the file of its name or in `_FILES`, from normalised images to one vector each.
            It is named, not imported, so that listing the networks does not load Keras.
        pixels: The default `mean` and `std` of the input normalisation.
        shape: The arguments of that function that make it this network.
        options: The arguments that a user may set, with their defaults.
    """

    builder: str
    pixels: Mapping[str, Any]
    shape: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_transformer(self) -> bool:
        return self.builder in ("vit", "hybrid_vit", "dinov2", "swin")


def _vit(width: int, depth: int, heads: int, pixels: Mapping[str, Any] = CENTRED_PIXELS) -> Network:
    shape = {"width": width, "depth": depth, "heads": heads, "mlp_width": 4 * width}
    return Network("vit", pixels, shape, {"patch_size": 16, "patch_norm": "none"})


def _swin(width: int, depths: tuple[int, ...]) -> Network:
    shape = {
        "width": width,
        "depths": depths,
        "heads": tuple(width // 32 * 2**stage for stage in range(4)),
    }
    return Network("swin", IMAGENET_PIXELS, shape, {"patch_size": 4, "window_size": 7})


def _resnet(depths: tuple[int, ...], **shape: Any) -> Network:
    return Network("resnet", IMAGENET_PIXELS, {"depths": depths, **shape})


NETWORKS = {
    "quick_cnn": Network("quick_cnn", CIFAR_PIXELS),
    "preact_resnet18": Network("preact_resnet", CIFAR_PIXELS, {"depths": (2, 2, 2, 2)}),
    "all_conv": Network("all_conv", CIFAR_PIXELS),
    "resnet56": Network("cifar_resnet", CIFAR_PIXELS, {"blocks_in_a_stage": 9}),
    "quick_vit": Network(
        "vit",
        CENTRED_PIXELS,
        {"width": 64, "depth": 4, "heads": 4, "mlp_width": 128, "class_token": False},
        {"patch_size": 4, "patch_norm": "none"},
    ),
    "vit_tiny": _vit(192, 12, 3),
    "vit_small": _vit(384, 12, 6),
    "vit_base": _vit(768, 12, 12),
    "vit_large": _vit(1024, 24, 16),
    "deit_base": _vit(768, 12, 12, IMAGENET_PIXELS),
    "hybrid_vit_large": Network(
        "hybrid_vit",
        CENTRED_PIXELS,
        {"resnet_depths": (3, 4, 6, 3), **_vit(1024, 24, 16).shape},
        {"patch_norm": "none"},
    ),
    "swin_tiny": _swin(96, (2, 2, 6, 2)),
    "swin_base": _swin(128, (2, 2, 18, 2)),
    "swin_large": _swin(192, (2, 2, 18, 2)),
    "resnet18": _resnet((2, 2, 2, 2), bottleneck=False),
    "resnet50": _resnet((3, 4, 6, 3)),
    "wide_resnet50_2": _resnet((3, 4, 6, 3), widen=2),
    "resnext50_32x4d": _resnet((3, 4, 6, 3), widen=2, groups=32),
    "mobilenet_v2": Network("mobilenet", IMAGENET_PIXELS),
    "mobilenet_v3_small": Network(
        "mobilenet_v3", IMAGENET_PIXELS, {"size": "small", "features": 1024}
    ),
    "mobilenet_v3_large": Network(
        "mobilenet_v3", IMAGENET_PIXELS, {"size": "large", "features": 1280}
    ),
    "efficientnet_b0": Network("efficientnet_b0", IMAGENET_PIXELS),
    "convnext_tiny": Network(
        "convnext", IMAGENET_PIXELS, {"depths": (3, 3, 9, 3), "widths": (96, 192, 384, 768)}
    ),
    "efficientnet_v2_l": Network("efficientnet", CENTRED_PIXELS),
}


def names() -> list[str]:
    """The names that `build` accepts."""
    return list(NETWORKS)


def build(
    name: str, image_size: ImageSize, num_classes: int, channels: int = 3, **options: Any
) -> keras.Model:
    """Build an untrained Functional model that takes pixels in 0-255 and returns float32 logits.

    Args:
        name: One of `names()`.
        image_size: A side, or (height, width).
        num_classes: How many logits it returns.
        channels: 3 for RGB, 1 for grey.
        **options: `patch_size` and `patch_norm` for a ViT; `patch_size` and `window_size` for Swin. Every network takes
            `mean` and `std`, its input normalisation on a 0-1 scale: one number, or one for each channel.
    """
    check_name("model", name, NETWORKS)
    return assemble(name, NETWORKS[name], image_size, num_classes, channels, **options)


def assemble(
    name: str,
    network: Network,
    image_size: ImageSize,
    num_classes: int,
    channels: int,
    **options: Any,
) -> keras.Model:
    """Put a network between the input normalisation and the linear head that all of them share."""
    shape = (*height_and_width(image_size), channels)
    check_whole("channels", channels)
    check_whole("num_classes", num_classes)
    settings = {**network.pixels, **network.options}
    if "patch_norm" in options.keys() - settings.keys():
        raise no_position_embedding(name)
    for option in sorted(options.keys() - settings.keys()):
        raise InputError(
            f"{name} has no option {option!r}.{suggestion(option, settings)} Its options are: {', '.join(settings)}."
        )
    if channels != 3 or options.get("patch_norm") == "dual":
        settings |= {key: sum(values) / len(values) for key, values in network.pixels.items()}
    settings |= options

    import keras

    from keras_vac.models import parts

    images = keras.Input(shape, dtype="float32", name="images")
    x = parts.normalise(images, settings.pop("mean"), settings.pop("std"))
    file = import_module(f"{__package__}.{_FILES.get(network.builder, network.builder)}")
    x = getattr(file, network.builder)(x, **network.shape, **settings)
    return keras.Model(images, parts.head(x, num_classes), name=name)


def no_position_embedding(name: str) -> InputError:
    return InputError(
        f"patch_norm goes before a position embedding, and {name} has none. Leave it out, or use a ViT."
    )


def height_and_width(image_size: ImageSize) -> tuple[int, int]:
    sides = tuple(image_size) if isinstance(image_size, tuple | list) else (image_size, image_size)
    if len(sides) != 2:
        raise InputError(f"image_size must be one side or (height, width), not {image_size!r}.")
    for side in sides:
        check_whole("image_size", side)
    return int(sides[0]), int(sides[1])


def is_pretrained(model: str) -> bool:
    """A hub name has a slash, and a local checkpoint is a folder or a .keras file."""
    return model not in NETWORKS and (
        "/" in model or Path(model).is_dir() or model.endswith((".keras", ".h5", ".hdf5"))
    )


def is_transformer(model: str) -> bool:
    """A guess from the name, or from a local checkpoint's own, for a plan that is made before anything is fetched."""
    if (config := Path(model, "config.json")).is_file():
        return any(
            family in config.read_bytes().lower()
            for family in (b'"vit', b'"deit', b'"swin', b'"dino')
        )
    name = Path(model if Path(model).is_dir() else model.partition("@")[0]).name.lower()
    return bool(re.search(r"(?<![a-z])(vit|deit|swin|dino)(v\d)?(?![a-z])", name))
