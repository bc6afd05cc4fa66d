"""The error that bad input raises, and the checks that many modules share."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Bad input. Its message names the cause and the fix, and commands print it without a traceback."""


class NotImproved(RuntimeError):
    """`harden` found no weights that beat the model that it was given, and so wrote none. Commands exit with 1."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, with a leading space; empty when none is near."""
    nearest = difflib.get_close_matches(str(name).lower(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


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
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
