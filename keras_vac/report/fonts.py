"""Drawing users' text, which may be in any alphabet, with the fonts that are installed."""

import textwrap
from functools import cache

import matplotlib
from matplotlib import font_manager

from keras_vac.report.wording import escaped, printable

FONT = "DejaVu Sans"


def fonts_for(text: str) -> list[str]:
    """Our font, then installed ones that have the characters of `text` that it lacks."""
    families = [FONT]
    missing = set(map(ord, printable(text))) - _code_points(FONT)
    for family in _installed_families():
        if not missing:
            break
        if missing & _code_points(family):
            families.append(family)
            missing -= _code_points(family)
    return families


def drawable(text: str, width: int) -> str:
    """`text` in lines of `width`.

    What the current fonts lack is escaped, since empty boxes all look alike.
    """
    fonts = [_code_points(family) for family in matplotlib.rcParams["font.family"]]
    characters = []
    for character in printable(text):
        if any(ord(character) in font for font in fonts):
            characters.append(character)
        else:
            characters.append(escaped(character))
    return textwrap.fill("".join(characters), width)


def _installed_families() -> list[str]:
    families = set()
    for font in font_manager.fontManager.ttflist:
        is_regular = font.style == "normal" and font.weight == 400
        # Matplotlib's "Last Resort" font claims every character, and draws a placeholder for each.
        is_placeholder = font.name.replace(" ", "").startswith("LastResort")
        if is_regular and not is_placeholder:
            families.add(font.name)
    return sorted(families)


@cache
def _code_points(family: str) -> frozenset[int]:
    try:
        properties = font_manager.FontProperties(family=[family])
        path = font_manager.findfont(properties, fallback_to_default=False)
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError, ValueError):
        # The font is broken, or was removed since it was listed.
        return frozenset()
