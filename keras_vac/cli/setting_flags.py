"""The flags that set the fields of `Settings`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from absl import flags

from keras_vac.cli.shared_flags import define_data_flags
from keras_vac.errors import InputError
from keras_vac.training.recipes import RECIPES
from keras_vac.training.settings import AUGMENTATIONS, CHOICES, Settings


def define_setting_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    settings: list[tuple[Callable[..., object], str, str]] = [
        (flags.DEFINE_string, "recipe", f"One of {', '.join(RECIPES)}. Default: by image size and model."),
        (flags.DEFINE_string, "model", "A network's name, a Hugging Face name, or a folder of pretrained weights."),
        (flags.DEFINE_integer, "image_size", "The side of the model's input, in pixels."),
        (flags.DEFINE_integer, "patch_size", "The side of a ViT's patches."),
        (flags.DEFINE_string, "patch_norm", "For a ViT: none, pre (PreLayerNorm) or dual."),
        (flags.DEFINE_string, "curriculum", f"One of {', '.join(CHOICES['curriculum'])}."),
        (flags.DEFINE_float, "sigma_max", "The first blur, a power of two. Default: 2; 4 above 64 px; 8 above 128."),
        (flags.DEFINE_float, "deficit", "The share of the run that has no sharp image. Default: 0.2."),
        (flags.DEFINE_bool, "cumulative_replay", "Weigh replay by cumulative epochs, as the authors' code does."),
        (flags.DEFINE_bool, "sigma_per_batch", "Draw one sigma for a whole batch, as the authors' code does."),
        (flags.DEFINE_string, "method", f"One of {', '.join(CHOICES['method'])}."),
        (flags.DEFINE_bool, "equalize", "Start the model with an Equalizer, which evens out contrast and spectrum."),
        (flags.DEFINE_list, "augment", f"Any of {', '.join(AUGMENTATIONS)}, or KerasCV's: keras_cv.GridMask, say."),
        (flags.DEFINE_integer, "epochs", "Passes over the training images."),
        (flags.DEFINE_integer, "batch_size", "Images in a step, over all devices together."),
        (flags.DEFINE_string, "optimizer", "sgd or nesterov (both with momentum 0.9), adamw, or muon (for a CNN)."),
        (flags.DEFINE_float, "learning_rate", "The highest rate, from which it falls along a cosine."),
        (flags.DEFINE_list, "rate_cuts", "Instead of the cosine, cut the rate tenfold at these shares of the run."),
        (flags.DEFINE_float, "warmup", "The share of the run during which the rate rises."),
        (flags.DEFINE_float, "weight_decay", "In PyTorch's sense."),
        (flags.DEFINE_float, "label_smoothing", "The share of each label that is spread over all classes."),
        (flags.DEFINE_string, "crop", "shift (in a zero border), nudge (less, in a mirrored one), resized or none."),
        (flags.DEFINE_float, "min_crop_area", "The smallest share of a picture that a resized crop keeps."),
        (flags.DEFINE_bool, "flip", "Mirror half of the images. Turn it off for digits or text."),
        (flags.DEFINE_float, "color_jitter", "How far brightness, contrast and saturation vary: 0.4 is 40%."),
        (flags.DEFINE_string, "keep", "The epoch to export: last, or best on validation images."),
        (flags.DEFINE_string, "classes", "Keep only these: imagenet100, a text file with one a line, or all."),
        (flags.DEFINE_bool, "resplit", "Pool the data's own splits, and divide them 70:15:15."),
        (flags.DEFINE_integer, "split_seed", "Decides which images are held out, and those of --limit. Default: 0."),
        (flags.DEFINE_integer, "seed", "Decides the first weights, the order, crops and blur. Default: 0."),
        (flags.DEFINE_string, "precision", f"One of {', '.join(CHOICES['precision'])}. Default: by the device."),
        (flags.DEFINE_bool, "xla", "Compile the training step with XLA. Default: on a single GPU."),
    ]
    for define, name, explanation in settings:
        define(name, None, explanation, flag_values=values)


def chosen_settings(values: flags.FlagValues) -> dict[str, Any]:
    """Only those that the user gave, so that the recipe decides the rest."""
    choices = {field.name: value for field in fields(Settings) if (value := getattr(values, field.name)) is not None}
    if "augment" in choices:
        choices["augment"] = tuple(name for name in choices["augment"] if name != "none")
    if "rate_cuts" in choices:
        try:
            choices["rate_cuts"] = tuple(map(float, choices["rate_cuts"]))
        except ValueError:
            raise InputError("--rate_cuts takes shares of the run, such as 0.25,0.5.") from None
    return choices
