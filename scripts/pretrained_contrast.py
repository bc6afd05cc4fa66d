"""Score pretrained ImageNet models under changed contrast, on Imagenette's validation photographs.

python scripts/pretrained_contrast.py IMAGENETTE_FOLDER OUTPUT_FOLDER [MODEL...]

A model is a key of `MODELS`. `ViT-B+pre` and `ViT-B+dual` insert that norm, and do not
fine-tune it.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import keras_vac as vac

if TYPE_CHECKING:
    import keras

MODELS = {
    "ViT-B": "google/vit-base-patch16-224",
    "Swin-T": "microsoft/swin-tiny-patch4-window7-224",
    "ResNet-50": "timm/resnet50.a1_in1k",
    "ResNet-18": "timm/resnet18.a1_in1k",
}
# ImageNet's numbers for Imagenette's folders, in their order. The other 990 outputs stay, and
# count as mistakes.
CLASS_NUMBERS = (0, 217, 482, 491, 497, 566, 569, 571, 574, 701)
IMAGES = 200


def _pretrained(name: str) -> "keras.Model":
    network, _, patch_norm = name.partition("+")
    return vac.models.load_pretrained(MODELS[network], patch_norm=patch_norm or None)


def _class_names(photos: Path) -> list[str]:
    """For ImageNet's 1,000 outputs. Imagenette's ten are named after their folders."""
    names = [f"class {number}" for number in range(1000)]
    folders = sorted(path.name for path in (photos / "val").iterdir())
    for number, folder in zip(CLASS_NUMBERS, folders, strict=True):
        names[number] = folder
    return names


def main(photos: Path, output: Path, wanted: list[str]) -> None:
    class_names = _class_names(photos)
    models = {}
    for name in wanted or MODELS:
        models[name] = vac.Classifier(_pretrained(name), class_names=class_names)
    results = vac.evaluate(models, photos, ["contrast", "ecpe"], limit=IMAGES)
    print(results)
    results.save(output)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
