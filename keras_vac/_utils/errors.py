"""The error that bad input raises, and the checks that many modules share."""

import difflib
from collections.abc import Iterable
from numbers import Integral

_LONGEST_QUOTE = 200  # Characters.


class InputError(ValueError):
    """Bad input. Its message names the cause and the fix. Commands print it without a traceback."""


class NotImproved(RuntimeError):
    """`harden` found no weights that beat the model that it was given, and so wrote none.

    Commands exit with 1.
    """


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name. Empty without one."""
    nearest = difflib.get_close_matches(str(name).lower(), list(known), n=1)
    if not nearest:
        return ""
    return f" Did you mean {nearest[0]!r}?"


def check_name(kind: str, name: object, known: Iterable[str]) -> None:
    """Refuse a `name` that is not among `known`, and suggest the nearest."""
    known = list(known)
    if name not in known:
        raise InputError(
            f"Unknown {kind} {name!r}.{suggestion(name, known)} Choose from: {', '.join(known)}."
        )


def check_whole(what: str, value: object, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{what} must be a whole number of at least {minimum}, not {value!r}.")


def first_line(error: BaseException) -> str:
    """What a library's exception says, cut to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    return lines[0][:_LONGEST_QUOTE].rstrip(".")
