"""Usage: keras-vac train --data=DATA --output=DIR [FLAGS]

Train or fine-tune a classifier, and export it. Flags override the recipe. The same command resumes a run that was
cut short.
"""

from collections.abc import Callable
from dataclasses import fields

from absl import flags

from keras_vac.cli.parsing import no_arguments, required_path
from keras_vac.cli.shared_flags import define_data_flags
from keras_vac.cli.startup import start_keras
from keras_vac.training.recipes import RECIPES, check_choices
from keras_vac.training.settings import Settings


def define_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    flags.DEFINE_string("output", None, "Name the run's folder.", values)
    flags.DEFINE_bool("overwrite", False, "Replace the run in --output.", values)
    flags.DEFINE_bool("tensorboard", False, "Also write TensorBoard logs, to logs/ in the run's folder.", values)
    settings: list[tuple[Callable[..., object], str, str]] = [
        (flags.DEFINE_string, "recipe", f"One of {', '.join(RECIPES)}. Default: by image size and model."),
        (flags.DEFINE_string, "model", "A network's name, a Hugging Face name, or a folder of pretrained weights."),
        (flags.DEFINE_integer, "image_size", "The side of the model's input, in pixels."),
        (flags.DEFINE_integer, "patch_size", "The side of a ViT's patches."),
        (flags.DEFINE_string, "patch_norm", "For a ViT: none, pre (PreLayerNorm) or dual."),
        (flags.DEFINE_string, "curriculum", "vac or none."),
        (flags.DEFINE_float, "sigma_max", "The first blur, a power of two. Default: 2 to 64 px, 4 to 128, else 8."),
        (flags.DEFINE_integer, "epochs", "Passes over the training images."),
        (flags.DEFINE_integer, "batch_size", "Images in a step, over all devices together."),
        (flags.DEFINE_string, "optimizer", "sgd or nesterov (both with momentum 0.9), or adamw."),
        (flags.DEFINE_float, "learning_rate", "The highest rate, from which it falls along a cosine."),
        (flags.DEFINE_float, "warmup", "The share of the run during which the rate rises."),
        (flags.DEFINE_float, "weight_decay", "In PyTorch's sense."),
        (flags.DEFINE_float, "label_smoothing", "The share of each label that is spread over all classes."),
        (flags.DEFINE_string, "crop", "shift (within a zero border), resized (random area and shape) or none."),
        (flags.DEFINE_float, "min_crop_area", "The smallest share of a picture that a resized crop keeps."),
        (flags.DEFINE_bool, "flip", "Mirror half of the images. Turn it off for digits or text."),
        (flags.DEFINE_float, "color_jitter", "How far brightness, contrast and saturation vary: 0.4 is 40%."),
        (flags.DEFINE_string, "keep", "The epoch to export: last, or best on validation images."),
        (flags.DEFINE_bool, "resplit", "Pool the data's own splits, and divide them 70:15:15."),
        (flags.DEFINE_integer, "split_seed", "Decides which images are held out, and those of --limit. Default: 0."),
        (flags.DEFINE_integer, "seed", "Decides the first weights, the order, crops and blur. Default: 0."),
    ]
    for define, name, explanation in settings:
        define(name, None, explanation, flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    no_arguments(arguments)
    output = required_path(values, "output")
    choices = {field.name: value for field in fields(Settings) if (value := values[field.name].value) is not None}
    check_choices(choices)
    start_keras()
    from keras_vac.evaluation.evaluate import evaluate
    from keras_vac.training.run import train

    options = {name: getattr(values, name) for name in ("overwrite", "data_dir", "skip_bad_files", "tensorboard")}
    if test_images := train(choices, output, **options):
        print(f"\n{evaluate(output, test_images, ['clean'])}\nSavedModel: {output / 'saved_model'}")
