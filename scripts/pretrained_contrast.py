"""Score pretrained ImageNet models under changed contrast, on Imagenette's validation photographs.

python scripts/pretrained_contrast.py IMAGENETTE_FOLDER OUTPUT_FOLDER [MODEL...]

A model is a key of `MODELS`. `ViT-B+pre` and `ViT-B+dual` insert that norm, and do not fine-tune it.
"""

import sys
from pathlib import Path
from typing import Any

import keras_vac as vac

MODELS = {
    "ViT-B": "google/vit-base-patch16-224",
    "Swin-T": "microsoft/swin-tiny-patch4-window7-224",
    "ResNet-50": "timm/resnet50.a1_in1k",
    "ResNet-18": "timm/resnet18.a1_in1k",
}
# ImageNet's numbers for Imagenette's folders, in their order. The other 990 outputs stay, and count as mistakes.
CLASS_NUMBERS = (0, 217, 482, 491, 497, 566, 569, 571, 574, 701)
IMAGES = 200


def _pretrained(name: str) -> Any:
    network, _, patch_norm = name.partition("+")
    return vac.models.load_pretrained(MODELS[network], patch_norm=patch_norm or None)


def main(photos: Path, output: Path, wanted: list[str]) -> None:
    folders = dict(
        zip(CLASS_NUMBERS, sorted(path.name for path in (photos / "val").iterdir()), strict=True)
    )
    names = [folders.get(number, f"class {number}") for number in range(1000)]
    models = {
        name: vac.Classifier(_pretrained(name), class_names=names) for name in wanted or MODELS
    }
    results = vac.evaluate(models, photos, ["contrast", "ecpe"], limit=IMAGES)
    print(results)
    results.save(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]) if len(sys.argv) >= 3 else sys.exit(
        __doc__
    )
