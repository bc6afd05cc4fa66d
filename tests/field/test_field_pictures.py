import csv

import numpy as np
import pytest
from PIL import Image

from keras_vac import InputError
from keras_vac.data.folder import files_of
from keras_vac.data.manifest import Manifest
from keras_vac.data.sources import unlabelled
from keras_vac.field import to_label
from keras_vac.field.parts import divide_field
from keras_vac.field.pictures import UNKNOWN, read_field

CLASSES = ("blue", "green", "red")


@pytest.fixture
def night(landscape, tmp_path):
    """Sixty scenes with no labels. A file's number, modulo 3, is its class."""
    folder = tmp_path / "night, north"
    folder.mkdir()
    for number in range(60):
        landscape(number, number % 3).save(folder / f"{number}.png")
    return folder


def divided(*sources, held_out=Manifest(), seen=Manifest()):  # noqa: B008
    files = read_field([str(source) for source in sources], CLASSES)
    return divide_field(files, held_out, seen, seed=0, skip_bad_files=False, stored_side=None)


def names(split):
    return {file.name for file in files_of(split)}


def labels_by_name(*sources, columns=()):
    pictures = read_field([str(source) for source in sources], CLASSES, columns).pictures
    files = [file.name for file in files_of(pictures)]
    return dict(zip(files, pictures.labels.tolist(), strict=True))


def test_class_folders_label_their_pictures_and_other_folders_do_not(night):
    for name, folder in {"0.png": "monday", "1.png": "monday/Green", "2.png": "red"}.items():
        (night / folder).mkdir(parents=True, exist_ok=True)
        (night / name).rename(night / folder / name)
    labels = labels_by_name(night)
    assert [labels[f"{number}.png"] for number in range(4)] == [UNKNOWN, 1, 2, UNKNOWN]
    assert len(labels) == 60


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n0.png,\n1.png,green\n2.png,NA\n3.png,none\n",
        "\ufeffFile;Label\r\n0.png;\r\n1.png; GREEN \r\n2.png;\r\n3.png;None\r\n",
        "1.png,green\n0.png,\n3.png,none\n",
    ],
)
def test_a_list_adds_its_labels_to_the_folders_pictures(night, text):
    (night / "some.csv").write_text(text, "utf-8", newline="")
    labels = labels_by_name(night, night / "some.csv", columns=["file=Photo"])
    assert [labels[f"{number}.png"] for number in range(3)] == [UNKNOWN, 1, UNKNOWN]
    assert len(labels) == 59
    assert "3.png" not in labels


def test_wrong_and_clashing_labels_are_refused(night):
    (night / "a.csv").write_text("file,label\n1.png,gren\n")
    with pytest.raises(InputError, match=r"row 2.*Did you mean 'green'"):
        labels_by_name(night / "a.csv")
    (night / "a.csv").write_text("file,label\n1.png,green\n")
    (night / "b.csv").write_text("file,label\n1.png,red\n")
    with pytest.raises(InputError, match="two labels"):
        labels_by_name(night / "a.csv", night / "b.csv")


def test_empty_frames_bursts_and_test_images_are_left_out(night, landscape):
    noise = np.random.default_rng(0).normal(12, 2, (96, 96, 3))
    Image.fromarray(noise.astype(np.uint8)).save(night / "empty.png")
    for frame in range(1, 9):
        landscape(0, 0, frame).save(night / f"burst{frame}.png")
    held_out = Manifest.of(unlabelled([night / "5.png"]))

    field = divided(night, held_out=held_out)
    kept = names(field.train) | names(field.reserved)
    assert not {"empty.png", "5.png"} & kept
    assert 1 <= sum(name.startswith(("burst", "0.")) for name in kept) <= 3
    assert {f"{number}.png" for number in range(6, 60)} <= kept


def test_a_label_either_teaches_or_tests(night):
    rows = [f"{number}.png,{CLASSES[number % 3]},scene{number // 2}" for number in range(60)]
    (night / "all.csv").write_text("\n".join(["file,label,group", *rows]))
    field = divided(night / "all.csv")
    scenes = [{int(name[:-4]) // 2 for name in names(part)} for part in (field.train, field.test)]
    assert [len(part) for part in scenes] == [15, 15]
    assert not scenes[0] & scenes[1]

    seen_before = Manifest.of(field.test)
    assert not names(divided(night / "all.csv", seen=seen_before).test) & names(field.test)


def test_the_list_comes_back_with_the_pictures_that_the_first_run_never_saw(night, tmp_path):
    first = divided(night)
    to_label.write_to_label(tmp_path, first, np.arange(30))
    assert not to_label.holds_users_work(tmp_path)
    assert (tmp_path / "to_label.html").read_text().count('class="photo"') == 30

    with (tmp_path / "to_label.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        row["label"] = CLASSES[int(row["file"].rpartition("/")[2][:-4]) % 3]
    with (tmp_path / "to_label.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    assert to_label.holds_users_work(tmp_path)

    second = divided(night, tmp_path / "to_label.csv")
    assert names(second.test) == names(first.reserved)
    assert len(second.test) == 12
    assert second.is_labelled.sum() == 18
    assert not names(second.test) & (names(first.train) | names(second.train))


def test_a_row_that_is_marked_test_never_teaches_whatever_else_is_said(night, tmp_path):
    (night / "train").mkdir()
    (night / "0.png").rename(night / "train/0.png")
    (night / "half.csv").write_text("file,label,split\ntrain/0.png,blue,test\n1.png,,test\n")
    files = read_field([str(night / "half.csv"), str(night)], CLASSES, columns=["split="])
    field = divide_field(files, Manifest(), Manifest(), 0, False, None)
    assert names(field.test) == {"0.png"}
    assert names(field.reserved) == {"1.png"}
    assert len(field.train) == 58


def test_a_second_round_keeps_the_first_ones_pictures_in_reserve(night):
    first = divided(night)
    second = divided(night, seen=Manifest.of(first.train))
    assert names(second.reserved) == names(first.reserved)


def test_a_list_may_have_only_some_of_the_datas_headings(night):
    (night / "a.csv").write_text("Photo,Species\n1.png,green\n")
    columns = ["file=Photo", "label=Species", "group=Camera"]
    assert labels_by_name(night / "a.csv", columns=columns) == {"1.png": 1}
