"""Feeding and fine-tuning on folders of JPEG files, beside torchvision, Albumentations and timm."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.pictures import pictures, temporary_folder
from benchmarks.referee import Work, warmed_up

_SIDE, _BATCH_SIZE = 224, 32
NETWORK, TUNING_SIDE, TUNING_EPOCHS = "resnet18.a1_in1k", 128, 2


def _folder(count: int, width: int, height: int) -> Path:
    """Blotches under a fine grain, which cost as many bytes a pixel as a photograph."""
    root, random = temporary_folder(), np.random.default_rng(0)
    grain = random.integers(-4, 5, (height, width, 1), np.int16)
    for number, blotches in enumerate(pictures(count, 64)):
        (folder := root / ("test" if number < 4 else "train") / str(number % 2)).mkdir(
            parents=True, exist_ok=True
        )
        pixels = (
            np.asarray(Image.fromarray(blotches).resize((width, height), Image.Resampling.BILINEAR))
            + grain
        )
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            folder / f"{number}.jpg", quality=90
        )
    return root


def our_epochs(count: int, width: int, height: int, epochs: int = 1) -> Work:
    """Float32 batches with crops, flips and `Damage`, after the first epoch."""
    from keras_vac.training.batches import Batches
    from keras_vac.training.preparing import set_up
    from keras_vac.training.request import Request

    os.environ["KERAS_VAC_CACHE"] = str(temporary_folder())
    choices = {
        "data": str(_folder(count + 4, width, height)),
        "recipe": "finetune",
        "augment": ("damage",),
    }
    setup = set_up(Request(choices, temporary_folder()))
    batches, steps = (
        Batches(setup.data.train, 2, setup.settings, damage=setup.damage),
        iter(range(10**9)),
    )

    def epoch() -> None:
        for _, step in zip(range(epochs * batches.steps_per_epoch), steps, strict=False):
            batches.changed(step, *batches.cropped(step))

    return warmed_up(epoch)


def torchvision_epoch(count: int, width: int, height: int) -> Work:
    import torch
    from torchvision import datasets, transforms

    torch.set_num_threads(1)
    steps = [
        transforms.RandomResizedCrop(_SIDE, (0.35, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
    ]
    images = datasets.ImageFolder(
        _folder(count + 4, width, height) / "train", transforms.Compose(steps)
    )
    return warmed_up(
        lambda: sum(1 for _ in torch.utils.data.DataLoader(images, _BATCH_SIZE, shuffle=True))
    )


def damage(count: int) -> Work:
    from keras_vac.augment import Damage

    images, random = pictures(count, _SIDE), np.random.default_rng(0)
    return warmed_up(lambda: Damage()(images, None, random))


def albumentations(count: int) -> Work:
    """Its nearest transform to each of `Damage`'s thirteen, over a like range, and as often."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as albu

    transforms = [
        *(
            albu.Sharpen(),
            albu.RandomToneCurve(per_channel=True),
            albu.RandomBrightnessContrast(0, (-0.9, 0.9)),
        ),
        *(
            albu.ElasticTransform(50, 8, approximate=True),
            albu.AdditiveNoise(spatial_mode="shared", approximation=0.25),
        ),
        *(
            albu.PlasmaBrightnessContrast(),
            albu.SaltAndPepper(),
            albu.Defocus((1, 17)),
            albu.MotionBlur((3, 57)),
        ),
        *(
            albu.RandomBrightnessContrast(0.45, 0.9),
            albu.GaussNoise((0, 0.4)),
            albu.Downscale((0.2, 1)),
        ),
        albu.ImageCompression(quality_range=(5, 70)),
    ]
    once_or_twice = albu.Sequential(
        [albu.OneOf(transforms, p=1), albu.OneOf(transforms, p=0.35)], p=0.7
    )
    pipeline, images = albu.Compose([once_or_twice], seed=0), pictures(count, _SIDE)
    return warmed_up(lambda: np.stack([pipeline(image=image)["image"] for image in images]))


def _process(*arguments: str) -> Work:
    return lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True)


def our_fine_tuning(count: int, *flags: str) -> Work:
    os.environ["KERAS_VAC_CACHE_GB"] = "4"
    os.environ["KERAS_VAC_CACHE"] = str(temporary_folder())
    places = f"--data={_folder(count, 500, 375)}", f"--output={temporary_folder()}", "--overwrite"
    sizes = f"--model=timm/{NETWORK}", f"--image_size={TUNING_SIDE}", f"--epochs={TUNING_EPOCHS}"
    return _process("-m", "keras_vac", "train", *places, *sizes, *flags)


def timm_fine_tuning(count: int) -> Work:
    script, output = Path(__file__).with_name("timm_script.py"), temporary_folder() / "model.pt"
    return _process(
        *map(str, (script, _folder(count, 500, 375), output, NETWORK, TUNING_SIDE, TUNING_EPOCHS))
    )
