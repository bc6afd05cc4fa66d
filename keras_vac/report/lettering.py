"""Users' text inside Matplotlib, whose own font lacks many alphabets."""

import textwrap
from functools import cache

import matplotlib
from matplotlib import font_manager

from keras_vac.report.wording import printable, spelt_out

FONT = "DejaVu Sans"


def fonts_for(text: str) -> list[str]:
    """Our font, then installed ones that have the characters of `text` that it lacks."""
    families, missing = [FONT], set(map(ord, printable(text))) - _characters(FONT)
    installed = {font.name for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)}
    # Matplotlib's "Last Resort" font claims every character, and draws a placeholder for each.
    for family in sorted(name for name in installed if not name.replace(" ", "").startswith("LastResort")):
        if missing and missing & _characters(family):
            families.append(family)
            missing -= _characters(family)
    return families


def drawable(text: str, width: int) -> str:
    """`text` in lines of `width`. What the current fonts lack is spelt out, since empty boxes all look alike."""
    fonts = [_characters(family) for family in matplotlib.rcParams["font.family"]]
    spelt = "".join(c if any(ord(c) in font for font in fonts) else spelt_out(c) for c in printable(text))
    return textwrap.fill(spelt, width)


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError, ValueError):  # A font that is broken, or was removed since it was listed.
        return frozenset()
