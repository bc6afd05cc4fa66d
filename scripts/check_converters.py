"""Hold `load_pretrained` against PyTorch, on randomly initialised models.

These are the models whose published weights are not at hand. PyTorch is no dependency of this
project, so the two halves run in two environments, of which the first needs timm and transformers:

    torch-env/bin/python scripts/check_converters.py write FOLDER [CASE ...]
    python scripts/check_converters.py check FOLDER

`write` saves each model with its logits for one random image, 5 GB in all. `check` exits with 1 if
ours differ.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

if TYPE_CHECKING:
    from torch import nn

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
TRANSFORMERS_CASES: dict[str, dict[str, object]] = {
    "transformers_resnet18": {
        "model_type": "resnet",
        "layer_type": "basic",
        "depths": [2, 2, 2, 2],
        "hidden_sizes": [64, 128, 256, 512],
    },
    "transformers_resnet50": {"model_type": "resnet"},
    # Every stage pads its windows, and the merges pad too.
    "transformers_swin_tiny@260x300": {"model_type": "swin"},
}


class Preprocessing(TypedDict):
    """Under timm's names. `input_size` is (channels, height, width)."""

    input_size: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]


def image_size(case: str) -> tuple[int, int] | None:
    if "@" not in case:
        return None
    _, _, size = case.partition("@")
    height, width = size.split("x")
    return int(height), int(width)


def perturb(model: "nn.Module") -> None:
    """Move what starts as all zeros or all ones.

    There, a swapped or forgotten tensor would change nothing.
    """
    for name, tensor in model.state_dict().items():
        if name.endswith(("cls_token", "pos_embed", "bias_table")):
            tensor.normal_(0, 0.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.1)
        elif tensor.ndim == 1 and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)


def save_timm(case: str, folder: Path) -> "tuple[nn.Module, Preprocessing]":
    import timm
    from safetensors.torch import save_file

    architecture, _, _ = case.partition("@")
    options = {}
    if image_size(case):
        options["dynamic_img_size"] = True
    model = timm.create_model(architecture, num_classes=100, **options)
    perturb(model)
    save_file(model.state_dict(), folder / "model.safetensors")
    published = model.pretrained_cfg
    preprocessing = Preprocessing(
        input_size=published["input_size"], mean=published["mean"], std=published["std"]
    )
    config = {"architecture": architecture, "num_classes": 100, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return model, preprocessing


def save_transformers(case: str, folder: Path) -> "tuple[nn.Module, Preprocessing]":
    import transformers

    config = transformers.AutoConfig.for_model(**TRANSFORMERS_CASES[case], num_labels=100)
    model = transformers.AutoModelForImageClassification.from_config(config)
    perturb(model)
    model.save_pretrained(folder)
    mean = (0.4, 0.5, 0.6)
    std = (0.3, 0.2, 0.25)
    preprocessor = {"image_mean": mean, "image_std": std}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return model, Preprocessing(input_size=(3, 224, 224), mean=mean, std=std)


def torch_logits(
    model: "nn.Module", images: np.ndarray, preprocessing: Preprocessing
) -> np.ndarray:
    import torch

    normalised = (images / 255 - preprocessing["mean"]) / preprocessing["std"]
    channels_first = torch.from_numpy(normalised).float().permute(0, 3, 1, 2)
    model.eval()
    with torch.no_grad():
        outputs = model(channels_first)
    # timm returns the logits, and transformers an object that holds them.
    return getattr(outputs, "logits", outputs).numpy()


def write(case: str, folder: Path) -> None:
    import torch

    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    if case in TRANSFORMERS_CASES:
        model, preprocessing = save_transformers(case, folder)
    else:
        model, preprocessing = save_timm(case, folder)
    size = image_size(case) or preprocessing["input_size"][1:]
    images = np.random.default_rng(0).integers(0, 256, (1, *size, 3), "uint8")
    logits = torch_logits(model, images, preprocessing)
    np.savez(folder / "expected.npz", images=images, logits=logits)
    print(f"wrote {case}", flush=True)


def check(case: str, folder: Path) -> bool:
    import keras

    from keras_vac.models import load_pretrained

    expected = np.load(folder / "expected.npz")
    model = load_pretrained(folder, image_size=image_size(case))
    images = expected["images"].astype("float32")
    with_flipped = np.concatenate([images, images[:, ::-1]])
    logits = keras.ops.convert_to_numpy(model(with_flipped))
    largest_gaps = np.abs(logits - expected["logits"]).max(axis=1)
    error, flipped_error = largest_gaps / expected["logits"].std()
    # A deep random network can forget its input, and then agreement would prove little.
    agrees = bool(error < TOLERANCE and 10 * error < flipped_error)
    verdict = "ok" if agrees else "OFF"
    line = f"{case:32} error {error:.1e}, on another image {flipped_error:.1e}  {verdict}"
    print(line, flush=True)
    return agrees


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
        for case in arguments.cases:
            write(case, arguments.folder / case)
        return
    agreements = [check(case, arguments.folder / case) for case in arguments.cases]
    if not all(agreements):
        sys.exit(1)


if __name__ == "__main__":
    main()
