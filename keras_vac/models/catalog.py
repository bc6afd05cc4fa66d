"""The table of networks, and the function that builds one by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keras_vac._utils.errors import InputError, check_name, check_whole, suggestion

if TYPE_CHECKING:
    import keras

ImageSize = int | tuple[int, int]


class Normalisation(NamedTuple):
    """For each channel of the input, on a 0-1 scale."""

    mean: Sequence[float]
    std: Sequence[float]


_CIFAR = Normalisation(mean=(0.4914, 0.4822, 0.4465), std=(0.2470, 0.2435, 0.2616))
_IMAGENET = Normalisation(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
# The same in every channel, or patch_norm="dual" would not cancel a gain and an offset exactly.
_CENTRED = Normalisation(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))

# Builders are named, not imported, so that listing the networks does not load Keras.
_MODULE_OF_BUILDER = {
    "all_conv": "small_cnns",
    "cifar_resnet": "resnet",
    "convnext": "convnext",
    "dinov2": "vit",
    "efficientnet": "mobilenet",
    "efficientnet_b0": "phone",
    "hybrid_vit": "vit",
    "mobilenet": "mobilenet",
    "mobilenet_v3": "phone",
    "preact_resnet": "resnet",
    "quick_cnn": "small_cnns",
    "resnet": "resnet",
    "swin": "swin",
    "vit": "vit",
}


@dataclass(frozen=True)
class Network:
    """A row of the table.

    Attributes:
        builder: The name of the function from normalised images to one vector each.
        normalisation: The default `mean` and `std` of the input.
        arguments: The arguments of the builder that make it this network.
        options: The arguments that a user may set, with their defaults.
    """

    builder: str
    normalisation: Normalisation
    arguments: Mapping[str, object] = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def is_transformer(self) -> bool:
        return self.builder in ("vit", "hybrid_vit", "dinov2", "swin")


def _vit(width: int, depth: int, heads: int, normalisation: Normalisation = _CENTRED) -> Network:
    arguments = {"width": width, "depth": depth, "heads": heads, "mlp_width": 4 * width}
    return Network("vit", normalisation, arguments, {"patch_size": 16, "patch_norm": "none"})


def _swin(width: int, depths: tuple[int, ...]) -> Network:
    heads = tuple(width // 32 * 2**stage for stage in range(4))
    arguments = {"width": width, "depths": depths, "heads": heads}
    return Network("swin", _IMAGENET, arguments, {"patch_size": 4, "window_size": 7})


def _resnet(**arguments: object) -> Network:
    return Network("resnet", _IMAGENET, arguments)


NETWORKS = {
    "quick_cnn": Network("quick_cnn", _CIFAR),
    "preact_resnet18": Network("preact_resnet", _CIFAR, {"depths": (2, 2, 2, 2)}),
    "all_conv": Network("all_conv", _CIFAR),
    "resnet56": Network("cifar_resnet", _CIFAR, {"blocks_per_stage": 9}),
    "quick_vit": Network(
        "vit",
        _CENTRED,
        {"width": 64, "depth": 4, "heads": 4, "mlp_width": 128, "class_token": False},
        {"patch_size": 4, "patch_norm": "none"},
    ),
    "vit_tiny": _vit(width=192, depth=12, heads=3),
    "vit_small": _vit(width=384, depth=12, heads=6),
    "vit_base": _vit(width=768, depth=12, heads=12),
    "vit_large": _vit(width=1024, depth=24, heads=16),
    "deit_base": _vit(width=768, depth=12, heads=12, normalisation=_IMAGENET),
    "hybrid_vit_large": Network(
        "hybrid_vit",
        _CENTRED,
        {"resnet_depths": (3, 4, 6, 3), "width": 1024, "depth": 24, "heads": 16, "mlp_width": 4096},
        {"patch_norm": "none"},
    ),
    "swin_tiny": _swin(width=96, depths=(2, 2, 6, 2)),
    "swin_base": _swin(width=128, depths=(2, 2, 18, 2)),
    "swin_large": _swin(width=192, depths=(2, 2, 18, 2)),
    "resnet18": _resnet(depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": _resnet(depths=(3, 4, 6, 3)),
    "wide_resnet50_2": _resnet(depths=(3, 4, 6, 3), widen=2),
    "resnext50_32x4d": _resnet(depths=(3, 4, 6, 3), widen=2, groups=32),
    "mobilenet_v2": Network("mobilenet", _IMAGENET),
    "mobilenet_v3_small": Network("mobilenet_v3", _IMAGENET, {"size": "small", "features": 1024}),
    "mobilenet_v3_large": Network("mobilenet_v3", _IMAGENET, {"size": "large", "features": 1280}),
    "efficientnet_b0": Network("efficientnet_b0", _IMAGENET),
    "convnext_tiny": Network(
        "convnext", _IMAGENET, {"depths": (3, 3, 9, 3), "widths": (96, 192, 384, 768)}
    ),
    "efficientnet_v2_l": Network("efficientnet", _CENTRED),
}


def names() -> list[str]:
    """The names that `build` accepts."""
    return list(NETWORKS)


def build(
    name: str, image_size: ImageSize, num_classes: int, channels: int = 3, **options: object
) -> keras.Model:
    """Build an untrained Functional model that takes pixels in 0-255 and returns float32 logits.

    Args:
        name: One of `names()`.
        image_size: A side, or (height, width).
        num_classes: How many logits it returns.
        channels: 3 for RGB, 1 for grey.
        **options: `patch_size` and `patch_norm` for a ViT; `patch_size` and `window_size` for Swin.
            Every network takes `mean` and `std`, its input normalisation on a 0-1 scale: one
            number, or one for each channel.
    """
    check_name("model", name, NETWORKS)
    return assemble(name, NETWORKS[name], image_size, num_classes, channels, **options)


def assemble(
    name: str,
    network: Network,
    image_size: ImageSize,
    num_classes: int,
    channels: int,
    **options: object,
) -> keras.Model:
    """Put a network between the input normalisation and the linear head that all of them share."""
    height, width = height_and_width(image_size)
    check_whole("channels", channels)
    check_whole("num_classes", num_classes)
    _check_options(name, network, options)
    options = _with_defaults(network, channels, options)
    mean = options.pop("mean")
    std = options.pop("std")

    import keras

    from keras_vac.models import parts

    builder = _import_builder(network.builder)
    images = keras.Input((height, width, channels), dtype="float32", name="images")
    normalised = parts.normalise(images, mean, std)
    features = builder(normalised, **network.arguments, **options)
    logits = parts.head(features, num_classes)
    return keras.Model(images, logits, name=name)


def _check_options(name: str, network: Network, options: Mapping[str, object]) -> None:
    known = ["mean", "std", *network.options]
    unknown = sorted(option for option in options if option not in known)
    if "patch_norm" in unknown:
        raise no_position_embedding(name)
    if unknown:
        raise InputError(
            f"{name} has no option {unknown[0]!r}.{suggestion(unknown[0], known)} "
            f"Its options are: {', '.join(known)}."
        )


def _with_defaults(
    network: Network, channels: int, options: Mapping[str, object]
) -> dict[str, object]:
    mean, std = network.normalisation
    defaults = {"mean": mean, "std": std, **network.options}
    treats_channels_alike = channels != 3 or options.get("patch_norm") == "dual"
    if treats_channels_alike:
        defaults["mean"] = sum(mean) / len(mean)
        defaults["std"] = sum(std) / len(std)
    return {**defaults, **options}


def _import_builder(builder: str) -> Callable[..., keras.KerasTensor]:
    module = import_module(f"keras_vac.models.{_MODULE_OF_BUILDER[builder]}")
    return getattr(module, builder)


def no_position_embedding(name: str) -> InputError:
    return InputError(
        f"patch_norm goes before a position embedding, and {name} has none. "
        "Leave it out, or use a ViT."
    )


def height_and_width(image_size: ImageSize) -> tuple[int, int]:
    if not isinstance(image_size, tuple | list):
        image_size = (image_size, image_size)
    if len(image_size) != 2:
        raise InputError(f"image_size must be one side or (height, width), not {image_size!r}.")
    height, width = image_size
    check_whole("image_size", height)
    check_whole("image_size", width)
    return int(height), int(width)


def is_pretrained(model: str) -> bool:
    """A hub name has a slash, and a local checkpoint is a folder or a .keras file."""
    if model in NETWORKS:
        return False
    return "/" in model or Path(model).is_dir() or model.endswith((".keras", ".h5", ".hdf5"))


def is_transformer(model: str) -> bool:
    """A guess from the name, or from a local checkpoint's own.

    It serves a plan that is made before anything is fetched.
    """
    path = Path(model)
    config_file = path / "config.json"
    if config_file.is_file():
        config = config_file.read_bytes().lower()
        return any(family in config for family in (b'"vit', b'"deit', b'"swin', b'"dino'))
    if not path.is_dir():
        without_revision = model.partition("@")[0]
        path = Path(without_revision)
    family_as_a_word = r"(?<![a-z])(vit|deit|swin|dino)(v\d)?(?![a-z])"
    return re.search(family_as_a_word, path.name.lower()) is not None
