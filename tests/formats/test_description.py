"""An export's description is written in today's format, and read from any up to that."""

import json
import shutil
from pathlib import Path

import pytest

import keras_vac as vac
from keras_vac.formats.description import parse_description, read_description
from keras_vac.formats.folders import DESCRIPTION

ROOT = Path(__file__).parents[2]
EARLIER_FORM = ROOT / "tests/released/stored/finished/saved_model/1"
SHIPPED = sorted(ROOT.glob("saved_models/*/1"))


@pytest.mark.parametrize("export", [EARLIER_FORM, *SHIPPED], ids=lambda path: path.parent.name)
def test_format_1_is_migrated_whole(export):
    file = export / DESCRIPTION
    stored = json.loads(file.read_text("utf-8"))
    assert stored["format"] == 1
    expected = stored | {"format": 2, "scores_each_class": False}
    assert read_description(file) == expected
    assert parse_description(file.read_bytes(), export) == expected


@pytest.mark.slow
def test_an_export_that_format_1_would_misread_says_so(colour_model, tmp_path):
    folder = vac.export(colour_model(activation="sigmoid"), tmp_path)
    stored = json.loads((folder / DESCRIPTION).read_text("utf-8"))
    assert stored["format"] == 2
    assert stored["scores_each_class"] is True


def test_a_newer_format_is_refused(pictures, tmp_path):
    export = shutil.copytree(EARLIER_FORM, tmp_path / "1")
    (export / DESCRIPTION).write_text('{"format": 3}')
    with pytest.raises(vac.InputError, match="Upgrade keras-vac"):
        vac.evaluate(export, pictures(3), "clean")
