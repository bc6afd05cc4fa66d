"""Reading a command line and its flag files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError, first_line, suggestion
from keras_vac._utils.files import read_lines

_FLAGFILE = re.compile(r"--?flagfile(?:=(?P<path>.*))?")
# A quoted value is matched as well, so that a # inside it starts no comment.
_QUOTED_OR_COMMENT = re.compile(r"""(?P<quoted>(?<=[=\s])(?P<quote>["']).*?(?P=quote))|\s+#.*""")
# `--name=value` or `--name value`, with or without quotes around the value.
_FLAG_AND_VALUE = re.compile(
    r"""(?P<flag>--?\w+)(?:\s*=\s*|\s+)(?P<quote>["']?)(?P<value>.*)(?P=quote)"""
)


def parse(values: flags.FlagValues, arguments: list[str]) -> list[str]:
    """Set `values`, and return the arguments that are no flags."""
    try:
        _, *positional = values(["keras-vac", *_with_flag_files_read(arguments)])
    except flags.UnrecognizedFlagError as error:
        nearest = suggestion(f"--{error.flagname}", [f"--{name}" for name in values])
        raise InputError(
            f"Unknown flag --{error.flagname}.{nearest} --helpfull lists the flags."
        ) from error
    except flags.Error as error:
        raise InputError(f"{first_line(error)}. --helpfull explains the flags.") from error
    return positional


def flag_rows(values: flags.FlagValues) -> dict[str, str]:
    """Each flag's text, in the order of their definition.

    absl would sort them, and group them by Python module.
    """
    rows = {}
    for name in values:
        flag = values[name]
        if flag.boolean:
            rows[f"--[no]{name}"] = flag.help
        elif flag.default in (None, []):
            # absl adds a line of its own to a flag that may be repeated.
            rows[f"--{name}"] = flag.help.partition(";\n")[0]
        else:
            _, _, default = flag.serialize().partition("=")
            rows[f"--{name}"] = f"{flag.help} Default: {default}."
    return rows


def required_path(values: flags.FlagValues, name: str) -> Path:
    if not values[name].value:
        raise InputError(f"--{name} is missing. {values[name].help}")
    return Path(getattr(values, name)).expanduser()


def optional_path(text: str | None) -> Path | None:
    if not text:
        return None
    return Path(text).expanduser()


def given_paths(texts: Iterable[str | None]) -> list[Path]:
    """Without those that are unset or empty."""
    return [Path(text).expanduser() for text in texts if text]


def no_arguments(arguments: list[str]) -> None:
    if arguments:
        raise InputError(f"Unexpected argument {arguments[0]!r}. Write each flag as --name=value.")


def _with_flag_files_read(
    arguments: Iterable[str], open_files: tuple[Path, ...] = ()
) -> Iterator[str]:
    """The arguments, with each `--flagfile` replaced by the flags in its file.

    absl's own reader takes a byte-order mark for part of the first flag.
    """
    remaining = iter(arguments)
    for argument in remaining:
        match = _FLAGFILE.fullmatch(argument)
        if not match:
            yield argument
            continue
        # Without an equals sign, the path is the next argument.
        name = match["path"] or next(remaining, "")
        path = Path(name).expanduser().resolve()
        if path in open_files:
            raise InputError(f"The flag file {path} includes itself. Remove that --flagfile line.")
        yield from _with_flag_files_read(_flags_in(path), (*open_files, path))


def _flags_in(file: Path) -> list[str]:
    return [_as_argument(line) for line in read_lines(file) if not line.startswith(("#", "//"))]


def _as_argument(line: str) -> str:
    """A line of a flag file, as a shell would pass it.

    People also write `--name value`, quote paths that have spaces, and end a line with a comment.
    """
    without_comment = _QUOTED_OR_COMMENT.sub(r"\g<quoted>", line)
    match = _FLAG_AND_VALUE.fullmatch(without_comment)
    if match:
        return f"{match['flag']}={match['value']}"
    return without_comment
