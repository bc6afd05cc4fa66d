"""Draw the README's picture.

python scripts/draw_headline.py PLAIN HARDENED OUTPUT CORRUPTION=CLASS/PHOTO...
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

import keras_vac as vac
from keras_vac._utils.startup import start_keras
from keras_vac._utils.types import Picture
from keras_vac.data.sources import unlabelled

if TYPE_CHECKING:
    from keras_vac.formats.predictor import Predictor

_SEVERITY = 3
_TILE_SIDE = 224
_GAP = 8
_LINE_HEIGHT = 26
_FONT_SIZE = 19
_GREY = "#5b6675"
_GREEN = "#00704f"
_RED = "#b3300a"


def _answer(predictor: "Predictor", image: Picture) -> str:
    class_names = predictor.opened.classifier.class_names or ()
    logits = predictor.logits(image[None])
    return class_names[int(logits.argmax())]


def _draw_column(
    sheet: Image.Image, left: int, title: str, image: Picture, label: str, answers: dict[str, str]
) -> None:
    """A title, the picture, and under it each model's answer."""
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_FONT_SIZE)
    pen.text((left + 2, 0), title, _GREY, font)
    tile = Image.fromarray(image).resize((_TILE_SIDE, _TILE_SIDE), Image.Resampling.LANCZOS)
    sheet.paste(tile, (left, _LINE_HEIGHT))
    for row, (model, answer) in enumerate(answers.items(), 1):
        top = _TILE_SIDE + row * _LINE_HEIGHT + 4
        colour = _GREEN if answer == label else _RED
        pen.text((left + 2, top), f"{model}: {answer}", colour, font)


def main(plain: str, hardened: str, output: str, *shown: str) -> None:
    start_keras()
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predictor_for

    pairs = [argument.split("=") for argument in shown]
    photos = unlabelled([Path(file) for _, file in pairs])
    predictors = {
        "plain": predictor_for(open_model(plain), photos),
        "hardened": predictor_for(open_model(hardened), photos),
    }
    column_width = _TILE_SIDE + _GAP
    width = len(pairs) * column_width - _GAP
    height = _TILE_SIDE + 3 * _LINE_HEIGHT + _GAP
    sheet = Image.new("RGB", (width, height), "white")
    for number, (corruption, file) in enumerate(pairs):
        framed = predictors["plain"].framing(photos.picture(number))
        image = vac.corrupt(framed, corruption, _SEVERITY)
        answers = {model: _answer(predictor, image) for model, predictor in predictors.items()}
        title = corruption.replace("_", " ")
        label = Path(file).parent.name
        _draw_column(sheet, number * column_width, title, image, label, answers)
    sheet.save(output, quality=88)


if __name__ == "__main__":
    main(*sys.argv[1:])
