"""Draw the README's picture: python scripts/draw_headline.py PLAIN HARDENED OUTPUT CORRUPTION=CLASS/PHOTO..."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import keras_vac as vac
from keras_vac._utils.startup import start_keras
from keras_vac.data.sources import unlabelled

_TILE, _GAP, _LINE, _SEVERITY = 224, 8, 26, 3


def main(plain: str, hardened: str, output: str, *shown: str) -> None:
    start_keras()
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predictor_for

    names, files = zip(*(one.split("=") for one in shown), strict=True)
    photos = unlabelled([Path(file) for file in files])
    models = {
        "plain": predictor_for(open_model(plain), photos),
        "hardened": predictor_for(open_model(hardened), photos),
    }
    sheet = Image.new(
        "RGB", (len(shown) * (_TILE + _GAP) - _GAP, _TILE + 3 * _LINE + _GAP), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(19)
    for number, (name, file) in enumerate(zip(names, files, strict=True)):
        image, left = (
            vac.corrupt(models["plain"].framing(photos.picture(number)), name, _SEVERITY),
            number * (_TILE + _GAP),
        )
        pen.text((left + 2, 0), name.replace("_", " "), "#5b6675", font)
        sheet.paste(
            Image.fromarray(image).resize((_TILE, _TILE), Image.Resampling.LANCZOS), (left, _LINE)
        )
        for row, (title, model) in enumerate(models.items(), 1):
            answer = (model.opened.classifier.class_names or ())[
                int(model.logits(image[None]).argmax())
            ]
            colour = "#00704f" if answer == Path(file).parent.name else "#b3300a"
            pen.text((left + 2, _TILE + row * _LINE + 4), f"{title}: {answer}", colour, font)
    sheet.save(output, quality=88)


if __name__ == "__main__":
    main(*sys.argv[1:])
