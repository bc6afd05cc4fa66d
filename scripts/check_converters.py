"""Hold `load_pretrained` against PyTorch, on randomly initialised models whose published weights are not at hand.

PyTorch is no dependency of this project, so the two halves run in two environments:

    torch-env/bin/python scripts/check_converters.py write FOLDER [CASE ...]   # needs timm and transformers
    python scripts/check_converters.py check FOLDER

`write` saves each model with its logits for one random image, 5 GB in all. `check` exits with 1 if ours differ.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = 1e-3  # of the standard deviation of the logits

# A case after "@" is loaded at that image size instead of the checkpoint's.
TIMM_CASES = (
    "wide_resnet50_2",
    "resnext50_32x4d",
    "mobilenetv3_small_100",
    "mobilenetv3_large_100",
    "efficientnet_b0",
    "tf_efficientnetv2_l",
    "vit_tiny_patch16_224",
    "vit_tiny_patch16_224@160x320",
    "vit_small_patch32_224",
    "vit_large_patch16_224",
    "deit_base_patch16_224",
    "vit_large_r50_s32_224",
    "swin_tiny_patch4_window7_224",
    "swin_base_patch4_window12_384",
    "swin_large_patch4_window7_224",
)
TRANSFORMERS_CASES: dict[str, dict[str, Any]] = {
    "transformers_resnet18": {
        "model_type": "resnet",
        "layer_type": "basic",
        "depths": [2, 2, 2, 2],
        "hidden_sizes": [64, 128, 256, 512],
    },
    "transformers_resnet50": {"model_type": "resnet"},
    "transformers_swin_tiny@260x300": {
        "model_type": "swin"
    },  # every stage pads its windows, and the merges pad too
}


def image_size(case: str) -> tuple[int, int] | None:
    if "@" not in case:
        return None
    height, width = case.partition("@")[2].split("x")
    return int(height), int(width)


def perturb(model: Any) -> None:
    """Move what starts as all zeros or all ones, where a swapped or forgotten tensor would change nothing."""
    for name, tensor in model.state_dict().items():
        if name.endswith(("cls_token", "pos_embed", "bias_table")):
            tensor.normal_(0, 0.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.1)
        elif tensor.ndim == 1 and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)


def save_timm(case: str, folder: Path) -> tuple[Any, dict[str, Any]]:
    import timm
    from safetensors.torch import save_file

    architecture = case.partition("@")[0]
    resizes = {"dynamic_img_size": True} if image_size(case) else {}
    model = timm.create_model(architecture, num_classes=100, **resizes)
    perturb(model)
    save_file(model.state_dict(), folder / "model.safetensors")
    preprocessing = {key: model.pretrained_cfg[key] for key in ("input_size", "mean", "std")}
    config = {"architecture": architecture, "num_classes": 100, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return model, preprocessing


def save_transformers(case: str, folder: Path) -> tuple[Any, dict[str, Any]]:
    import transformers

    config = transformers.AutoConfig.for_model(**TRANSFORMERS_CASES[case], num_labels=100)
    model = transformers.AutoModelForImageClassification.from_config(config)
    perturb(model)
    model.save_pretrained(folder)
    mean, std = (0.4, 0.5, 0.6), (0.3, 0.2, 0.25)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": mean, "image_std": std})
    )
    return model, {"input_size": (3, 224, 224), "mean": mean, "std": std}


def write(root: Path, cases: list[str]) -> None:
    import torch

    for case in cases:
        torch.manual_seed(0)
        folder = root / case
        folder.mkdir(parents=True, exist_ok=True)
        model, preprocessing = (save_transformers if case in TRANSFORMERS_CASES else save_timm)(
            case, folder
        )
        size = image_size(case) or preprocessing["input_size"][1:]
        images = np.random.default_rng(0).integers(0, 256, (1, *size, 3), "uint8")
        pixels = (images / 255 - preprocessing["mean"]) / preprocessing["std"]
        with torch.no_grad():
            outputs = model.eval()(torch.from_numpy(pixels).float().permute(0, 3, 1, 2))
        np.savez(
            folder / "expected.npz",
            images=images,
            logits=getattr(outputs, "logits", outputs).numpy(),
        )
        print(f"wrote {case}", flush=True)


def check(root: Path, cases: list[str]) -> bool:
    import keras

    from keras_vac.models import load_pretrained

    passed = True
    for case in cases:
        expected = np.load(root / case / "expected.npz")
        model = load_pretrained(root / case, image_size=image_size(case))
        images = expected["images"].astype("float32")
        logits = keras.ops.convert_to_numpy(model(np.concatenate([images, images[:, ::-1]])))
        error, flipped = np.abs(logits - expected["logits"]).max(axis=1) / expected["logits"].std()
        # A deep random network can forget its input, and then agreement would prove little.
        agrees = error < TOLERANCE and 10 * error < flipped
        print(
            f"{case:32} error {error:.1e}, on another image {flipped:.1e}  {'ok' if agrees else 'OFF'}",
            flush=True,
        )
        passed &= bool(agrees)
    return passed


def main() -> None:
    known = [*TIMM_CASES, *TRANSFORMERS_CASES]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["write", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=known, help=f"of: {', '.join(known)}")
    arguments = parser.parse_args()
    if arguments.step == "write":
        write(arguments.folder, arguments.cases)
    elif not check(arguments.folder, arguments.cases):
        sys.exit(1)


if __name__ == "__main__":
    main()
