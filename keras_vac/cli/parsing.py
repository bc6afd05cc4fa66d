"""Reading a command line and its flag files."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError, first_line, suggestion
from keras_vac._utils.files import read_lines


def parse(values: flags.FlagValues, arguments: list[str]) -> list[str]:
    """Set `values`, and return the arguments that are no flags."""
    try:
        return values(["keras-vac", *_expanded(arguments)])[1:]
    except flags.UnrecognizedFlagError as error:
        nearest = suggestion(f"--{error.flagname}", [f"--{name}" for name in values])
        raise InputError(
            f"Unknown flag --{error.flagname}.{nearest} --help lists the flags."
        ) from error
    except flags.Error as error:
        raise InputError(f"{first_line(error)}. --help explains the flags.") from error


def flag_rows(values: flags.FlagValues) -> dict[str, str]:
    """The flags in the order of their definition. absl would sort them, and group them by Python module."""
    rows = {}
    for flag in (values[name] for name in values):
        default = (
            ""
            if flag.default in (None, []) or flag.boolean
            else f" Default: {flag.serialize().partition('=')[2]}."
        )
        rows[f"--[no]{flag.name}" if flag.boolean else f"--{flag.name}"] = flag.help + default
    return rows


def help_text(values: flags.FlagValues) -> str:
    rows = flag_rows(values) | {"--flagfile": "Read more flags from a file, one a line."}
    column = max(map(len, rows)) + 4
    return "\n".join(
        textwrap.fill(
            text, 110, initial_indent=f"  {name}".ljust(column), subsequent_indent=" " * column
        )
        for name, text in rows.items()
    )


def required_path(values: flags.FlagValues, name: str) -> Path:
    if not values[name].value:
        raise InputError(f"--{name} is missing. {values[name].help}")
    return Path(getattr(values, name)).expanduser()


def no_arguments(arguments: list[str]) -> None:
    if arguments:
        raise InputError(f"Unexpected argument {arguments[0]!r}. Write each flag as --name=value.")


def _expanded(arguments: Iterable[str], open_files: tuple[Path, ...] = ()) -> Iterator[str]:
    """absl's own reader takes a byte-order mark for part of the first flag."""
    remaining = iter(arguments)
    for argument in remaining:
        if not (match := re.fullmatch(r"--?flagfile(?:=(.*))?", argument)):
            yield argument
            continue
        path = Path(match[1] or next(remaining, "")).expanduser().resolve()
        if path in open_files:
            raise InputError(f"The flag file {path} includes itself. Remove that --flagfile line.")
        lines = [line for line in read_lines(path) if not line.startswith(("#", "//"))]
        yield from _expanded(map(_as_a_shell_passes_it, lines), (*open_files, path))


def _as_a_shell_passes_it(line: str) -> str:
    """People also write `--name value`, quote paths that have spaces, and end a line with a comment."""
    line = re.sub(r"""((?<=[=\s])(["']).*?\2)|\s+#.*""", lambda match: match[1] or "", line)
    match = re.fullmatch(r"""(--?\w+)(?:\s*=\s*|\s+)(["']?)(.*)\2""", line)
    return f"{match[1]}={match[3]}" if match else line
