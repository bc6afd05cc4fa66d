"""Feeding and fine-tuning on folders of JPEG files, beside torchvision, Albumentations and timm."""

import itertools
import os
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.pictures import pictures, temporary_folder
from benchmarks.timing import Work, python_process, warmed_up

_SIDE = 224
_BATCH_SIZE = 32
_TEST_PICTURES = 4
_TUNING_NETWORK = "resnet18.a1_in1k"
_TUNING_SIDE = 128
_TUNING_EPOCHS = 2


def _jpeg_folder(count: int, width: int, height: int) -> Path:
    """Blotches under a fine grain, which cost as many bytes a pixel as a photograph."""
    root = temporary_folder()
    grain = np.random.default_rng(0).integers(-4, 5, (height, width, 1), np.int16)
    for number, blotches in enumerate(pictures(count, 64)):
        split = "test" if number < _TEST_PICTURES else "train"
        folder = root / split / str(number % 2)
        folder.mkdir(parents=True, exist_ok=True)
        enlarged = Image.fromarray(blotches).resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.clip(np.asarray(enlarged) + grain, 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)
    return root


def our_epochs(count: int, width: int, height: int, epochs: int = 1) -> Work:
    """Float32 batches with crops, flips and `Damage`, after the first epoch."""
    from keras_vac.training.batches import Batches
    from keras_vac.training.preparing import set_up
    from keras_vac.training.request import Request

    os.environ["KERAS_VAC_CACHE"] = str(temporary_folder())
    folder = _jpeg_folder(count + _TEST_PICTURES, width, height)
    choices = {"data": str(folder), "recipe": "finetune", "augment": ("damage",)}
    setup = set_up(Request(choices, temporary_folder()))
    batches = Batches(setup.data.train, 2, setup.settings, damage=setup.damage)
    steps = itertools.count()

    def read_epochs() -> None:
        for step in itertools.islice(steps, epochs * batches.steps_per_epoch):
            batches.changed(step, *batches.cropped(step))

    return warmed_up(read_epochs)


def torchvision_epoch(count: int, width: int, height: int) -> Work:
    import torch
    from torchvision import datasets, transforms

    torch.set_num_threads(1)
    steps = [
        transforms.RandomResizedCrop(_SIDE, (0.35, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
    ]
    folder = _jpeg_folder(count + _TEST_PICTURES, width, height)
    images = datasets.ImageFolder(folder / "train", transforms.Compose(steps))

    def read_epoch() -> None:
        for _ in torch.utils.data.DataLoader(images, _BATCH_SIZE, shuffle=True):
            pass

    return warmed_up(read_epoch)


def damage(count: int) -> Work:
    from keras_vac.augment import Damage

    images = pictures(count, _SIDE)
    random = np.random.default_rng(0)
    return warmed_up(lambda: Damage()(images, None, random))


def albumentations(count: int) -> Work:
    """Its nearest transform to each of `Damage`'s thirteen, over a like range, and as often."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as albu

    transforms = [
        albu.Sharpen(),
        albu.RandomToneCurve(per_channel=True),
        albu.RandomBrightnessContrast(0, (-0.9, 0.9)),
        albu.ElasticTransform(50, 8, approximate=True),
        albu.AdditiveNoise(spatial_mode="shared", approximation=0.25),
        albu.PlasmaBrightnessContrast(),
        albu.SaltAndPepper(),
        albu.Defocus((1, 17)),
        albu.MotionBlur((3, 57)),
        albu.RandomBrightnessContrast(0.45, 0.9),
        albu.GaussNoise((0, 0.4)),
        albu.Downscale((0.2, 1)),
        albu.ImageCompression(quality_range=(5, 70)),
    ]
    first = albu.OneOf(transforms, p=1)
    second = albu.OneOf(transforms, p=0.35)
    pipeline = albu.Compose([albu.Sequential([first, second], p=0.7)], seed=0)
    images = pictures(count, _SIDE)

    def damage_all() -> np.ndarray:
        return np.stack([pipeline(image=image)["image"] for image in images])

    return warmed_up(damage_all)


def our_fine_tuning(count: int, *flags: str) -> Work:
    os.environ["KERAS_VAC_CACHE_GB"] = "4"
    os.environ["KERAS_VAC_CACHE"] = str(temporary_folder())
    own_flags = [
        f"--data={_jpeg_folder(count, 500, 375)}",
        f"--output={temporary_folder()}",
        "--overwrite",
        f"--model=timm/{_TUNING_NETWORK}",
        f"--image_size={_TUNING_SIDE}",
        f"--epochs={_TUNING_EPOCHS}",
    ]
    return python_process("-m", "keras_vac", "train", *own_flags, *flags)


def timm_fine_tuning(count: int) -> Work:
    script = Path(__file__).with_name("timm_script.py")
    data = _jpeg_folder(count, 500, 375)
    output = temporary_folder() / "model.pt"
    return python_process(script, data, output, _TUNING_NETWORK, _TUNING_SIDE, _TUNING_EPOCHS)
