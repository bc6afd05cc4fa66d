"""Rewrite docs/api.md from the docstrings, and docs/commands.md from the flags.

python scripts/write_reference.py
"""

import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

from absl import flags

import keras_vac as vac
from keras_vac.cli.help import COMMANDS
from keras_vac.cli.parsing import flag_rows

DOCS = Path(__file__).resolve().parents[1] / "docs"
_NOTE = "<!-- Written by scripts/write_reference.py. Edit the source, and run it. -->"
_FIRST = (
    "harden",
    "train",
    "evaluate",
    "export",
    "diagnose",
    "predict",
    "load_model",
    "Classifier",
    "BlurCurriculum",
    "Schedule",
    "corrupt",
)
# Public, but reached through the functions above or by a longer path.
_FURTHER = {
    "Results": "keras_vac.evaluation.evaluate:Results",
    "Diagnosis": "keras_vac.field.diagnose:Diagnosis",
    "keras_vac.corruptions.corrupt_severities": "keras_vac.corruptions:corrupt_severities",
    "keras_vac.corruptions.jpeg_round_trip": "keras_vac.corruptions:jpeg_round_trip",
}
_TAKE_TRAINS_FLAGS = ("harden", "reproduce")
_LEAST_SHARERS = 3
# Arguments that take more in Python than their flags do, or take it in another form.
_PYTHON_FORMS = {"model", "data", "output", "field", "against", "suites", "like", "columns"}
_METHODS = {
    "apply",
    "wrap",
    "vac",
    "from_function",
    "named",
    "probabilities",
    "trace",
    "changes",
    "block",
    "to_dict",
    "save",
}


def _signature(name: str, member: Callable[..., object]) -> str:
    """As it is called, without `self` and without annotations."""
    if inspect.isclass(member) and not dataclasses.is_dataclass(member):
        # Keras's classes have a `__new__` that takes anything, which would hide the parameters.
        member = member.__init__
        if not inspect.isfunction(member) or member.__module__.startswith("keras."):
            return f"`{name}`"
    parameters = []
    for parameter in inspect.signature(member).parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    return f"`{name}{inspect.Signature(parameters)}`"


def _description(member: object) -> str:
    """Its own docstring, as Markdown."""
    assert member.__doc__ is not None, f"{member} is public, and needs a docstring."
    paragraphs = inspect.cleandoc(member.__doc__).split("\n\n")
    return "\n\n".join(_as_markdown(paragraph) for paragraph in paragraphs)


def _as_markdown(paragraph: str) -> str:
    """Google's sections become lists, and an example at the prompt a block of code."""
    heading, _, body = paragraph.partition("\n")
    if heading == "Args:":
        return _as_list(body)
    if heading == "Attributes:":
        return f"Attributes:\n\n{_as_list(body)}"
    if heading == "Returns:":
        return f"Returns: {' '.join(body.split())}"
    if heading.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    return paragraph


def _as_list(section: str) -> str:
    one_line_each = re.sub(r"\n {8}", " ", section)
    return re.sub(r"^    ([\w*]+):", r"- `\1`:", one_line_each, flags=re.MULTILINE)


def _entry(name: str, member: object) -> list[str]:
    """The paragraphs about one public name."""
    if not callable(member):  # Only `MODEL_LOADERS`, which as a list has no docstring of ours.
        return [
            f"### {name}",
            "A list of functions from a path to a `ModelFormat` or None: "
            "[an example](extending.md#a-model-format).",
        ]
    description = _description(member)
    command = name.removeprefix("vac.")
    if command in COMMANDS and command != "corrupt":  # That function is not its command's twin.
        description = _without_flags(description, command)
    paragraphs = [f"### {name}", _signature(name, member), description]
    if inspect.isclass(member):
        _, _, class_name = name.rpartition(".")
        paragraphs += _method_entries(class_name, member)
    return paragraphs


def _without_flags(description: str, command: str) -> str:
    """The command's reference explains the arguments that are simply its flags."""
    names = {flag.removeprefix("--").removeprefix("[no]") for flag in _flags_of(command)}
    for name in names - _PYTHON_FORMS:
        description = re.sub(rf"\n- `{name}`:.*", "", description)
    return f"{description}\n\nThe other arguments are [the command's flags](commands.md#{command})."


def _method_entries(class_name: str, owner: type) -> list[str]:
    paragraphs = []
    for name in vars(owner):
        if name in _METHODS:
            method = getattr(owner, name)
            heading = f"#### {class_name}.{name}"
            paragraphs += [heading, _signature(name, method), _description(method)]
    return paragraphs


def _module_section(name: str, module: ModuleType) -> list[str]:
    paragraphs = [f"## vac.{name}", _description(module)]
    for member_name in module.__all__:
        paragraphs += _entry(f"vac.{name}.{member_name}", getattr(module, member_name))
    if name == "augment":  # They all inherit it, so it is told once.
        apply = module.Damage.apply
        signature = _signature("apply", apply)
        paragraphs += ["### apply", f"Each of them has {signature}.", _description(apply)]
    return paragraphs


def api() -> str:
    paragraphs = [
        _NOTE,
        "# Python reference",
        "After `import keras_vac as vac`. "
        "These names and [the flags](commands.md) are the public interface.",
        "## vac",
    ]
    modules = [name for name in vac.__all__ if inspect.ismodule(getattr(vac, name))]
    others = [name for name in vac.__all__ if name not in (*_FIRST, *modules)]
    for name in (*_FIRST, *others):
        paragraphs += _entry(f"vac.{name}", getattr(vac, name))
    for name, location in _FURTHER.items():
        paragraphs += _entry(name, resolve_name(location))
    for name in modules:
        paragraphs += _module_section(name, getattr(vac, name))
    return "\n\n".join(paragraphs) + "\n"


def _flags_of(command: str) -> dict[str, str]:
    """Each flag, and what it means."""
    values = flags.FlagValues()
    import_module(f"keras_vac.cli.{command}").define_flags(values)
    return flag_rows(values)


def _flag_table(meanings: dict[str, str]) -> str:
    lines = ["| Flag | Meaning |", "|---|---|"]
    for flag, meaning in meanings.items():
        escaped = meaning.replace("|", "&#124;")
        lines.append(f"| `{flag}` | {escaped} |")
    return "\n".join(lines)


def _shared_flags() -> dict[str, str]:
    """Those that mean the same in several commands, beyond the three that train."""
    counts: Counter[tuple[str, str]] = Counter()
    for command in COMMANDS:
        if command not in _TAKE_TRAINS_FLAGS:
            counts.update(_flags_of(command).items())
    return {flag: meaning for (flag, meaning), count in counts.items() if count >= _LEAST_SHARERS}


def _command_section(command: str) -> list[str]:
    """Its table leaves out the flags that `train`'s, or that of the shared ones, explains."""
    docstring = str(import_module(f"keras_vac.cli.{command}").__doc__)
    usage, _, summary = docstring.partition("\n\n")
    usage = usage.removeprefix("Usage: ")
    paragraphs = [f"## {command}", f"```text\n{usage}\n```", summary.strip()]

    meanings = _flags_of(command)
    elsewhere = _flags_of("train") if command in _TAKE_TRAINS_FLAGS else _shared_flags()
    shared = [flag for flag, meaning in meanings.items() if elsewhere.get(flag) == meaning]
    if command in _TAKE_TRAINS_FLAGS:
        paragraphs.append("It takes [`train`'s settings](#train), and:")
    elif shared:
        paragraphs.append(f"It takes [the shared](#shared-flags) `{' '.join(shared)}`, and:")
    own = {flag: meaning for flag, meaning in meanings.items() if flag not in shared}
    return [*paragraphs, _flag_table(own)]


def commands() -> str:
    paragraphs = [
        _NOTE,
        "# Command reference",
        "Each command also runs as `python scripts/<command>.py`, and takes `--flagfile=FILE`: "
        "UTF-8, one flag a line, `#` for comments. Bad input gives one line and exit status 2.",
    ]
    for command in COMMANDS:
        paragraphs += _command_section(command)
    paragraphs += ["## Shared flags", _flag_table(_shared_flags())]
    return "\n\n".join(paragraphs) + "\n"


PAGES = {DOCS / "api.md": api, DOCS / "commands.md": commands}

if __name__ == "__main__":
    for page, write in PAGES.items():
        page.write_text(write(), "utf-8")
