"""Rewrite docs/api.md from the docstrings, and docs/commands.md from the flags.

python scripts/write_reference.py
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from absl import flags

import keras_vac as vac
from keras_vac.cli.main import COMMANDS
from keras_vac.cli.parsing import flag_rows

DOCS = Path(__file__).resolve().parents[1] / "docs"
_NOTE = "<!-- Written by scripts/write_reference.py. Edit the source, and run it. -->"
_FIRST = (
    "harden",
    "train",
    "evaluate",
    "export",
    "load_model",
    "Classifier",
    "BlurCurriculum",
    "Schedule",
    "corrupt",
)
# Public, but reached through the functions above or by a longer path.
_FURTHER = {
    "Results": "keras_vac.evaluation.evaluate:Results",
    "keras_vac.corruptions.corrupt_severities": "keras_vac.corruptions:corrupt_severities",
    "keras_vac.corruptions.jpeg_round_trip": "keras_vac.corruptions:jpeg_round_trip",
}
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


def _signature(name: str, thing: Any) -> str:
    is_keras_class = inspect.isclass(thing) and not dataclasses.is_dataclass(thing)
    parameters = inspect.signature(thing.__init__ if is_keras_class else thing).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    shown = (
        "" if is_keras_class and not inspect.isfunction(thing.__init__) else inspect.Signature(bare)
    )
    return f"`{name}{shown}`"


def _markdown(docstring: str) -> str:
    """Google's sections become lists, and an indented example a block of code."""
    blocks = []
    for block in inspect.cleandoc(docstring).split("\n\n"):
        head, _, body = block.partition("\n")
        if head in ("Args:", "Attributes:"):
            items = re.sub(
                r"^    ([\w*]+):", r"- `\1`:", re.sub(r"\n {8}", " ", body), flags=re.MULTILINE
            )
            block = f"Attributes:\n\n{items}" if head == "Attributes:" else items
        elif head == "Returns:":
            block = f"Returns: {' '.join(body.split())}"
        elif head.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        blocks.append(block)
    return "\n\n".join(blocks)


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if not callable(thing):
        yield "A list of functions from a path to a `ModelFormat` or None: [an example](extending.md#a-model-format)."
        return
    yield from (_signature(name, thing), _markdown(thing.__doc__))
    for member in vars(thing) if inspect.isclass(thing) else ():
        if member in _METHODS:
            method = getattr(thing, member)
            yield from (
                f"#### {name.rpartition('.')[2]}.{member}",
                _signature(member, method),
                _markdown(method.__doc__),
            )


def api() -> str:
    parts = [
        _NOTE,
        "# Python reference",
        "After `import keras_vac as vac`. These names and [the flags](commands.md) are the public interface.",
        "## vac",
    ]
    modules = [name for name in vac.__all__ if inspect.ismodule(getattr(vac, name))]
    for name in dict.fromkeys([*_FIRST, *vac.__all__]):
        parts += [] if name in modules else _entry(f"vac.{name}", getattr(vac, name))
    for name, home in _FURTHER.items():
        parts += _entry(
            name, getattr(import_module(home.partition(":")[0]), home.partition(":")[2])
        )
    for name in modules:
        module = getattr(vac, name)
        parts += [f"## vac.{name}", _markdown(module.__doc__)]
        for member in module.__all__:
            parts += _entry(f"vac.{name}.{member}", getattr(module, member))
        if name == "augment":
            parts += [
                "### apply",
                "Each of them has " + _signature("apply", module.Damage.apply) + ".",
                _markdown(module.Damage.apply.__doc__),
            ]
    return "\n\n".join(parts) + "\n"


def commands() -> str:
    parts = [_NOTE, "# Command reference"]
    parts.append(
        "Each command also runs as `python scripts/<command>.py`, and takes `--flagfile=FILE`: UTF-8, one flag a line, "
        "`#` for comments. Bad input gives one line and exit status 2."
    )
    training = _rows("train")
    for name in COMMANDS:
        usage, _, summary = str(import_module(f"keras_vac.cli.{name}").__doc__).partition("\n\n")
        rows = _rows(name)
        parts += [f"## {name}", f"```text\n{usage.removeprefix('Usage: ')}\n```", summary.strip()]
        if name != "train" and len(shared := rows.items() & training.items()) > len(training) / 2:
            rows = {flag: text for flag, text in rows.items() if (flag, text) not in shared}
            parts.append("It takes [`train`'s settings](#train), and:")
        lines = (f"| `{flag}` | {text.replace('|', '&#124;')} |" for flag, text in rows.items())
        parts.append("\n".join(["| Flag | Meaning |", "|---|---|", *lines]))
    return "\n\n".join(parts) + "\n"


def _rows(name: str) -> dict[str, str]:
    import_module(f"keras_vac.cli.{name}").define_flags(values := flags.FlagValues())
    return flag_rows(values)


PAGES = {DOCS / "api.md": api, DOCS / "commands.md": commands}

if __name__ == "__main__":
    for page, write in PAGES.items():
        page.write_text(write(), "utf-8")
