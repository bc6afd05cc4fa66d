"""Each owner's program: how it trains its model, what it hands to `harden`, and how it feeds the result."""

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

_CAR, _TRUCK = 1, 9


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
        return self.start / "model.keras" if self.start.is_dir() else self.start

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
        self, model: keras.Model, pictures: Pictures, epochs: int, loss: str | keras.Loss
    ) -> None:
        model.compile("adam", loss, metrics=["accuracy"])
        model.fit(self.fed(pictures.images), pictures.labels, epochs=epochs, verbose=2)
        model.save(self.start)


class _OfFlowers(Owner):
    def _gather_all(self) -> None:
        """With few test pictures, since only `harden`'s own report reads them."""
        for split in ("train", "val"):
            shutil.copytree(self.sources.flowers / split, self.data / split, dirs_exist_ok=True)
        copy_some(self.sources.flowers / "test", self.data / "test", 15, seed=0)

    def held_out(self, split: str) -> Pictures:
        return read_folder(self.sources.flowers / split, self.side)

    def unseen(self, split: str) -> Pictures:
        return read_folders(self.sources.flowers_unseen / split, self.side)


class FrozenMobileNet(_OfFlowers):
    title = "Frozen MobileNetV3-Small; 40 flowers a class"
    side = 96
    backbone = "timm/mobilenetv3_small_100.lamb_in1k"

    def gather(self) -> None:
        copy_some(self.sources.flowers / "train", self.data, 40, self.seed)

    def train(self) -> None:
        model = networks.with_new_head(self.backbone, self.side, 5, frozen=True)
        self._fit(model, read_folder(self.data, self.side), 30, "sparse_categorical_crossentropy")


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
        epochs = 4
        rate = keras.optimizers.schedules.CosineDecay(1e-3, epochs * len(pictures.labels) // 32)
        model.compile(
            keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        model.fit(self.fed(pictures.images), pictures.labels, epochs=epochs, verbose=2)
        model.save(self.start)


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
        size = self.side, self.side
        images = [
            ImageOps.fit(Image.open(file).convert("RGB"), size, Image.Resampling.BILINEAR)
            for file in files
        ]
        labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
        return Pictures(np.array(images), labels)


class _OfCifar10(Owner):
    def held_out(self, split: str) -> Pictures:
        """The first fifth of the official test images stands in for validation images, and is left out of the test."""
        pictures = read_arrays(self.sources.cifar10, "test")
        rows = np.arange(2000) if split == "val" else np.arange(2000, 10000)
        return pictures.take(rows)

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
        epochs = 20
        rate = keras.optimizers.schedules.CosineDecay(3e-3, epochs * len(pictures.labels) // 32)
        model = networks.with_norms(15)
        model.compile(
            keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        model.fit(self.fed(pictures.images), pictures.labels, epochs=epochs, verbose=2)
        model.save(self.start)


class WithoutNorms(_OfSigns):
    title = "A CNN with no norms, 0-255; well-lit signs"

    def train(self) -> None:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self._fit(networks.without_norms(15), read_folder(self.data / "train", self.side), 20, loss)


class GreyWithSigmoid(_OfCifar10):
    title = "A grey CNN with one sigmoid; 4,000 cars and trucks"

    def fed(self, images: np.ndarray) -> np.ndarray:
        return tf.image.rgb_to_grayscale(images / np.float32(255)).numpy()

    def held_out(self, split: str) -> Pictures:
        return _cars_and_trucks(super().held_out(split))

    def gather(self) -> None:
        write_folder(self._drawn(), self.data)

    def train(self) -> None:
        self._fit(networks.grey_with_sigmoid(), self._drawn(), 15, "binary_crossentropy")

    def _drawn(self) -> Pictures:
        return draw(_cars_and_trucks(self._training_pictures()), 4000, self.seed)


def _cars_and_trucks(pictures: Pictures) -> Pictures:
    kept = pictures.take(np.flatnonzero(np.isin(pictures.labels, (_CAR, _TRUCK))))
    return Pictures(kept.images, (kept.labels == _TRUCK).astype(int))


class TrainedLong(_OfCifar10):
    """Both seeds harden one model, each with its own draw of pictures."""

    title = "A CNN trained long on all of CIFAR-10; 3,000 of them"

    def gather(self) -> None:
        write_folder(draw(self._training_pictures(), 3000, self.seed), self.data)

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
