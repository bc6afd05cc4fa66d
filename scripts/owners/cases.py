"""Each owner's program.

It says how the owner trains a model, what it hands to `harden`, and how it feeds the result.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

import keras_vac as vac
from owners import networks
from owners.pictures import (
    Pictures,
    copy_some,
    draw,
    read_arrays,
    read_folder,
    read_folders,
    write_folder,
)

_CAR = 1
_TRUCK = 9
_BATCH_SIZE = 32  # The default of `fit`.
_CROSS_ENTROPY = "sparse_categorical_crossentropy"


@dataclass(frozen=True)
class Sources:
    flowers: Path
    flowers_unseen: Path
    signs: Path
    cifar10: Path


class Owner:
    """`folder` holds the owner's model and any pictures of their own."""

    title: str
    side = 32

    def __init__(self, sources: Sources, folder: Path, seed: int) -> None:
        self.sources = sources
        self.folder = folder
        self.seed = seed
        self.start = folder / "start.keras"
        self.data = folder / "photos"

    @property
    def start_file(self) -> Path:
        if self.start.is_dir():
            return self.start / "model.keras"
        return self.start

    def gather(self) -> None:
        """Write `data`, if it is not one of the sources as it stands."""

    def train(self) -> None:
        """Write `start`."""
        raise NotImplementedError

    def held_out(self, split: str) -> Pictures:
        """`split` is "val" or "test"."""
        raise NotImplementedError

    def unseen(self, split: str) -> Pictures | None:
        """Under kinds of damage that no training resembles, where there are such pictures."""
        return None

    def fed(self, images: np.ndarray) -> np.ndarray:
        return images.astype(np.float32)

    def _fit(
        self,
        model: keras.Model,
        pictures: Pictures,
        epochs: int,
        loss: str | keras.Loss = _CROSS_ENTROPY,
        optimizer: str | keras.Optimizer = "adam",
    ) -> None:
        model.compile(optimizer, loss, metrics=["accuracy"])
        model.fit(self.fed(pictures.images), pictures.labels, epochs=epochs, verbose=2)
        model.save(self.start)

    def _fit_with_cosine_decay(
        self, model: keras.Model, pictures: Pictures, epochs: int, learning_rate: float
    ) -> None:
        steps = epochs * len(pictures.labels) // _BATCH_SIZE
        schedule = keras.optimizers.schedules.CosineDecay(learning_rate, steps)
        self._fit(model, pictures, epochs, optimizer=keras.optimizers.Adam(schedule))


class _OfFlowers(Owner):
    def _gather_all(self) -> None:
        """With few test pictures, since only `harden`'s own report reads them."""
        for split in ("train", "val"):
            shutil.copytree(self.sources.flowers / split, self.data / split, dirs_exist_ok=True)
        copy_some(self.sources.flowers / "test", self.data / "test", per_class=15, seed=0)

    def held_out(self, split: str) -> Pictures:
        return read_folder(self.sources.flowers / split, self.side)

    def unseen(self, split: str) -> Pictures:
        return read_folders(self.sources.flowers_unseen / split, self.side)


class FrozenMobileNet(_OfFlowers):
    title = "Frozen MobileNetV3-Small; 40 flowers a class"
    side = 96
    backbone = "timm/mobilenetv3_small_100.lamb_in1k"

    def gather(self) -> None:
        copy_some(self.sources.flowers / "train", self.data, per_class=40, seed=self.seed)

    def train(self) -> None:
        model = networks.with_new_head(self.backbone, self.side, 5, frozen=True)
        pictures = read_folder(self.data, self.side)
        self._fit(model, pictures, epochs=30)


class FrozenResNet(FrozenMobileNet):
    title = "Frozen ResNet-18; 40 flowers a class"
    side = 64
    backbone = "timm/resnet18.a1_in1k"


class TunedEfficientNet(_OfFlowers):
    title = "Fine-tuned EfficientNet-B0; all the flowers"
    side = 64

    def gather(self) -> None:
        self._gather_all()

    def train(self) -> None:
        pictures = read_folder(self.data / "train", self.side)
        model = networks.with_new_head("timm/efficientnet_b0.ra_in1k", self.side, 5, frozen=False)
        for layer in model.get_layer("backbone").layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.9
        self._fit_with_cosine_decay(model, pictures, epochs=4, learning_rate=1e-3)


class OurDinov2(_OfFlowers):
    title = "A DINOv2 run of ours; all the flowers"
    side = 56

    def __init__(self, sources: Sources, folder: Path, seed: int) -> None:
        super().__init__(sources, folder, seed)
        self.start = folder / "start"

    def gather(self) -> None:
        self._gather_all()

    def train(self) -> None:
        vac.train(
            self.data,
            self.start,
            recipe="robust-finetune",
            image_size=self.side,
            augment=(),
            seed=self.seed,
        )

    def held_out(self, split: str) -> Pictures:
        return self._cropped(sorted(self.sources.flowers.glob(f"{split}/*/*")))

    def unseen(self, split: str) -> Pictures:
        return self._cropped(sorted(self.sources.flowers_unseen.glob(f"{split}/*/*/*")))

    def _cropped(self, files: list[Path]) -> Pictures:
        """This run takes the central square."""
        size = (self.side, self.side)
        images = []
        for file in files:
            photograph = Image.open(file).convert("RGB")
            images.append(ImageOps.fit(photograph, size, Image.Resampling.BILINEAR))
        class_names = [file.parent.name for file in files]
        _, labels = np.unique(class_names, return_inverse=True)
        return Pictures(np.array(images), labels)


class _OfCifar10(Owner):
    def held_out(self, split: str) -> Pictures:
        """The first fifth of the official test images stands in for validation images.

        It is left out of the test.
        """
        pictures = read_arrays(self.sources.cifar10, "test")
        if split == "val":
            return pictures.take(np.arange(2000))
        return pictures.take(np.arange(2000, 10000))

    def _training_pictures(self) -> Pictures:
        return read_arrays(self.sources.cifar10, "train")


class _OfSigns(Owner):
    def __init__(self, sources: Sources, folder: Path, seed: int) -> None:
        super().__init__(sources, folder, seed)
        self.data = sources.signs

    def held_out(self, split: str) -> Pictures:
        return read_folder(self.data / split, self.side)


class WithNorms(_OfSigns):
    title = "A CNN with batch norms, 0-1; well-lit signs"

    def fed(self, images: np.ndarray) -> np.ndarray:
        return images / np.float32(255)

    def train(self) -> None:
        pictures = read_folder(self.data / "train", self.side)
        model = networks.with_norms(15)
        self._fit_with_cosine_decay(model, pictures, epochs=20, learning_rate=3e-3)


class WithoutNorms(_OfSigns):
    title = "A CNN with no norms, 0-255; well-lit signs"

    def train(self) -> None:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model = networks.without_norms(15)
        pictures = read_folder(self.data / "train", self.side)
        self._fit(model, pictures, epochs=20, loss=loss)


class GreyWithSigmoid(_OfCifar10):
    title = "A grey CNN with one sigmoid; 4,000 cars and trucks"

    def fed(self, images: np.ndarray) -> np.ndarray:
        return tf.image.rgb_to_grayscale(images / np.float32(255)).numpy()

    def held_out(self, split: str) -> Pictures:
        return _cars_and_trucks(super().held_out(split))

    def gather(self) -> None:
        write_folder(self._drawn(), self.data)

    def train(self) -> None:
        model = networks.grey_with_sigmoid()
        self._fit(model, self._drawn(), epochs=15, loss="binary_crossentropy")

    def _drawn(self) -> Pictures:
        vehicles = _cars_and_trucks(self._training_pictures())
        return draw(vehicles, 4000, self.seed)


def _cars_and_trucks(pictures: Pictures) -> Pictures:
    is_kept = np.isin(pictures.labels, (_CAR, _TRUCK))
    kept = pictures.take(np.flatnonzero(is_kept))
    is_truck = kept.labels == _TRUCK
    return Pictures(kept.images, is_truck.astype(int))


class TrainedLong(_OfCifar10):
    """Both seeds harden one model, each with its own draw of pictures."""

    title = "A CNN trained long on all of CIFAR-10; 3,000 of them"

    def gather(self) -> None:
        drawn = draw(self._training_pictures(), 3000, self.seed)
        write_folder(drawn, self.data)

    def train(self) -> None:
        networks.trained_on_cifar10().save(self.start)


OWNERS: dict[str, Callable[[Sources, Path, int], Owner]] = {
    "frozen-mobilenet": FrozenMobileNet,
    "frozen-resnet": FrozenResNet,
    "efficientnet": TunedEfficientNet,
    "dinov2": OurDinov2,
    "with-norms": WithNorms,
    "without-norms": WithoutNorms,
    "grey-sigmoid": GreyWithSigmoid,
    "trained-long": TrainedLong,
}
