"""What `--help` and `--helpfull` print."""

import textwrap

from absl import flags

from keras_vac.cli.parsing import flag_rows

_WIDTH = 110
_JOBS = {
    "Make a model hold up": {
        "harden": "Make a model that you have hold up on bad pictures.",
        "diagnose": "Find what is wrong with field pictures, with no labels.",
        "train": "Train or fine-tune a new classifier.",
    },
    "Measure it": {
        "evaluate": "Score models on clean, corrupted and adjusted images.",
        "report": "Rebuild the report from one or several results.json.",
        "explain": "Draw Grad-CAM maps of several models side by side.",
        "corrupt": "Write corrupted copies of images, or a contact sheet.",
    },
    "Ship it": {
        "export": "Write a SavedModel, a .tflite file or an .onnx file.",
        "predict": "Classify image files.",
    },
    "See the two papers' methods, the blur curriculum and PreLayerNorm": {
        "demo": "Train with and without the curriculum on bundled images, and compare.",
        "reproduce": "Run a table of the papers, and print it beside the published figures.",
    },
}
COMMANDS = [name for commands in _JOBS.values() for name in commands]

# What most people need. A command that is not here has few flags, and shows them all.
_FIRST_FLAGS = {
    "harden": "data output field against class_names overwrite",
    "train": "data output recipe model image_size epochs curriculum patch_norm",
    "evaluate": "data output suites field cells class_names",
    "export": "output like quantize data max_risk class_names",
    "predict": "output class_names value_range",
    "explain": "data output corruption severity",
    "reproduce": "data output recipe rows seeds",
}
_HEADINGS = {
    "The data": "data columns data_dir classes limit split resplit split_seed validate balance "
    "unlabelled held_out score_seen skip_bad_files corruptions_from",
    "The network": "recipe model image_size patch_size patch_norm equalize",
    "A model made elsewhere": "value_range preprocess resize crop_fraction class_names",
    "The blur curriculum": "curriculum sigma_max deficit cumulative_replay sigma_per_batch steer",
    "Damage and augmentation": "against damage_share augment method crop min_crop_area flip "
    "shrink color_jitter",
    "What it learns from": "field teacher probe anchor distil tune",
    "Optimisation": "epochs steps optimizer learning_rate rate_cuts warmup weight_decay "
    "label_smoothing keep",
    "Failing a build": "max_error max_mce max_rise baseline summary",
    "The device": "batch_size precision xla",
}
_OTHER = "Other flags"


def overview() -> str:
    paragraphs = ["Usage: keras-vac COMMAND [FLAGS]"]
    for job, commands in _JOBS.items():
        lines = [f"  {name:<9}  {summary}" for name, summary in commands.items()]
        paragraphs.append("\n".join([f"{job}:", *lines]))
    paragraphs.append("keras-vac COMMAND --help lists a command's flags.")
    return "\n\n".join(paragraphs)


def flags_text(command: str, values: flags.FlagValues, is_full: bool) -> str:
    rows = dict(zip(values, flag_rows(values).items(), strict=True))
    rows["flagfile"] = ("--flagfile", "Read more flags from a file, one a line.")
    if command not in _FIRST_FLAGS:
        return _columns(list(rows.values()))

    first = _columns([rows.pop(name) for name in _FIRST_FLAGS[command].split()])
    if not is_full:
        return f"{first}\n\n--helpfull lists {len(rows)} more."
    paragraphs = [first]
    for heading, names in _HEADINGS.items():
        members = [rows.pop(name) for name in names.split() if name in rows]
        if members:
            paragraphs.append(f"{heading}:\n{_columns(members)}")
    paragraphs.append(f"{_OTHER}:\n{_columns(list(rows.values()))}")
    return "\n\n".join(paragraphs)


def _columns(rows: list[tuple[str, str]]) -> str:
    """The flags in one column, and their texts in another."""
    indent = max(len(flag) for flag, _ in rows) + 4
    lines = []
    for flag, text in rows:
        label = f"  {flag}".ljust(indent)
        lines.append(
            textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=" " * indent)
        )
    return "\n".join(lines)
