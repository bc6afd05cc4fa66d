"""Lists of labels and of names, as other tools write them."""

import numpy as np
import openpyxl
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac._utils.files import read_class_names
from keras_vac.data.classes import match_classes
from keras_vac.data.folder import files_of
from keras_vac.data.sources import SPLITS, read_source
from keras_vac.data.split import Split
from keras_vac.images.decode import decode

EXPECTED = {"a 1.png": "cat", "b2.png": "sea dog"}


def write(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (40 * number, 0, 0)).save(folder / name)


def labels_in(source, columns=()):
    labels = {}
    for split in read_source(str(source), SPLITS, columns=columns).values():
        for file, label in zip(files_of(split), split.labels, strict=True):
            labels[file.name] = split.class_names[label]
    return labels


LISTS = {
    "label_studio.csv": "annotation_id,annotator,choice,id,image\n"
    "7,1,cat,1,/data/upload/3/0a1b2c3d-a%201.png\n8,1,sea dog,2,/data/upload/3/ffff0000-b2.png\n",
    "_classes.csv": "filename, cat, sea dog, bird\na 1.png, 1, 0, 0\nb2.png, 0, 1, 0\n",
    "vertex.csv": "TRAINING,gs://bucket/set/a 1.png,cat\nTRAINING,gs://bucket/set/b2.png,sea dog\n",
    "label_first.csv": "cat,a 1.png\nsea dog,b2.png\n",
    "caffe.txt": "a 1.png cat\r\nb2.png  sea dog\r\n",
    "tabs.txt": "a 1.png\tcat\nb2.png\tsea dog\n",
    "elsewhere.csv": "path,label\nC:\\Users\\me\\a 1.png,cat\nC:\\Users\\me\\b2.png,sea dog\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_a_tools_list(name, tmp_path):
    write(tmp_path, *EXPECTED)
    (tmp_path / name).write_text(LISTS[name], newline="")
    assert labels_in(tmp_path / name) == EXPECTED


def test_a_workbook(tmp_path):
    write(tmp_path, "1.png", "2.png")
    workbook = openpyxl.Workbook()
    for row in [["My birds"], [], ["ID", "Label", "Note"], [1, "tit, blue", "a\nb"], [2, 7.0]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "birds.xlsx")
    assert labels_in(tmp_path / "birds.xlsx") == {"1.png": "tit, blue", "2.png": "7"}
    (tmp_path / "birds.xlsx").write_text("not one")
    with pytest.raises(vac.InputError, match="CSV UTF-8"):
        labels_in(tmp_path / "birds.xlsx")


def test_kaggles_list_means_the_folder_of_its_own_name(tmp_path):
    write(tmp_path, "train_images/1.png", "train_images/2.png", "test_images/1.png", "test/3.png")
    text = "id,label\n1,cat\n2,dog\n"
    (tmp_path / "train.csv").write_text(text)
    (split,) = read_source(str(tmp_path / "train.csv"), SPLITS).values()
    assert {file.parent.name for file in files_of(split)} == {"train_images"}

    (tmp_path / "train.csv").write_text(text + "3,dog\n")
    with pytest.raises(vac.InputError, match="no file '3'"):
        labels_in(tmp_path / "train.csv")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(vac.InputError, match="Move the list in among"):
        labels_in(tmp_path / "labels.csv")
    moved = (tmp_path / "labels.csv").rename(tmp_path / "train_images/labels.csv")
    assert labels_in(moved) == {"1.png": "cat", "2.png": "dog"}


@pytest.mark.parametrize("path", ["cats/1.png", "/old/cats/1.png"])
def test_a_namesake_in_another_folder_is_no_stand_in(path, tmp_path):
    write(tmp_path, "dogs/1.png")
    (tmp_path / "list.csv").write_text(f"file,label\n{path},cat\n")
    with pytest.raises(vac.InputError, match="there is no file"):
        labels_in(tmp_path / "list.csv")


def test_roboflows_folder(tmp_path):
    for split in ("train", "valid", "test"):
        write(tmp_path / split, f"{split}1.png", f"{split}2.png")
        rows = f"filename, cat, dog\n{split}1.png, 1, 0\n{split}2.png, 0, 1\n"
        (tmp_path / split / "_classes.csv").write_text(rows)
    splits = read_source(str(tmp_path), SPLITS)
    assert [file.name for file in files_of(splits["validation"])] == ["valid1.png", "valid2.png"]
    assert labels_in(tmp_path)["test2.png"] == "dog"
    (tmp_path / "test/_classes.csv").write_text("filename, cat, dog\ntest1.png, 1, 1\n")
    with pytest.raises(vac.InputError, match="row 2: it is marked both"):
        labels_in(tmp_path)
    (tmp_path / "test/_classes.csv").write_text("filename, cat, dog, by\ntest1.png, 1, 0, me\n")
    with pytest.raises(vac.InputError, match="delete all others"):
        labels_in(tmp_path)


@pytest.mark.parametrize("headings", ["", "Bild,Ort,Art\n"])
def test_the_advice_for_unclear_columns_works(headings, tmp_path):
    write(tmp_path, *EXPECTED)
    (tmp_path / "list.csv").write_text(f"{headings}a 1.png,barn,cat\nb2.png,yard,sea dog\n")
    with pytest.raises(vac.InputError, match="umber them from 1"):
        labels_in(tmp_path / "list.csv")
    assert labels_in(tmp_path / "list.csv", ["file=1", "label=3"]) == EXPECTED


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ("0 red\n1 sea blue\n", ["red", "sea blue"]),
        ("1: 20 km/h\n2: 30 km/h\n", ["20 km/h", "30 km/h"]),
        ("20 km/h\n30 km/h\n", ["20 km/h", "30 km/h"]),
        ("0\n1\n", ["0", "1"]),
        ("0.5\n1.5\n", ["0.5", "1.5"]),
    ],
)
def test_only_numbers_that_count_the_lines_are_dropped(lines, names, tmp_path):
    (tmp_path / "names.txt").write_text(lines)
    assert read_class_names(tmp_path / "names.txt") == names


def test_imagenets_names():
    names = vac.Classifier(len, class_names=["n01440764 tench", "crane", "crane", "ox"]).class_names

    def targets(*classes):
        split = Split.of(np.zeros((2, 4, 4, 3), np.uint8), np.arange(2), classes)
        return match_classes(split, "it", names, 4).targets.tolist()

    assert targets("n01440764", "ox") == [0, 3]
    with pytest.raises(vac.InputError, match="several outputs of that name"):
        targets("crane", "ox")


@pytest.mark.parametrize("suffix", ["ppm", "jp2", "tga", "pcx", "sgi", "qoi"])
def test_other_formats_of_picture(suffix, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / f"x.{suffix}")
    np.testing.assert_array_equal(decode(tmp_path / f"x.{suffix}"), pixels)


def test_a_pgm_of_ten_bits():
    assert decode(b"P2 3 1 1023 0 512 1023\n")[0, :, 0].tolist() == [0, 128, 255]
