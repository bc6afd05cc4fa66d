"""Telling which of a spreadsheet's labels are spellings of one class."""

import re
import unicodedata
from collections import Counter

from keras_vac._utils.progress import console

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(?:\.0+)?")


def caseless(text: str) -> str:
    """The same in any case, and however accents are encoded."""
    return unicodedata.normalize("NFC", text).casefold()


def class_key(label: str) -> str:
    """The same for all spellings of a label.

    Case tells only single letters apart. A whole number is the same however a spreadsheet writes
    it.
    """
    number = _WHOLE_NUMBER.fullmatch(label)
    if number:
        return str(int(number[1]))
    if len(label) == 1:
        return label
    return " ".join(caseless(label).split())


def class_of_each_spelling(counts: Counter[str]) -> dict[str, str]:
    """For each way in which a label is written, the commonest."""
    commonest_first = sorted(counts, key=lambda spelling: (-counts[spelling], spelling))
    class_of_key: dict[str, str] = {}
    classes = {}
    for spelling in commonest_first:
        name = class_of_key.setdefault(class_key(spelling), _as_class_name(spelling))
        if name != unicodedata.normalize("NFC", spelling):
            console.print(f"Reading the label {spelling!r} as {name!r}.")
        classes[spelling] = name
    return classes


def _as_class_name(spelling: str) -> str:
    number = _WHOLE_NUMBER.fullmatch(spelling)
    if number:
        return number[1]  # Without a trailing ".0".
    return unicodedata.normalize("NFC", spelling)
