import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.data.sources import SPLITS, read_source, resplit, with_test_split
from keras_vac.data.split import Split


@pytest.fixture
def rows(photos, tmp_path):
    files = sorted(photos(tmp_path / "my pics", count=8).glob("*/*"))
    return [(file.relative_to(tmp_path).as_posix(), file.parent.name) for file in files]


@pytest.fixture
def read(tmp_path):
    def read(text, columns=(), encoding="utf-8"):
        (tmp_path / "labels.csv").write_text(text, encoding, newline="")
        return read_source(str(tmp_path / "labels.csv"), SPLITS, columns=columns)

    return read


def lines(rows, pattern="{0},{1}\n"):
    return "".join(pattern.format(*row) for row in rows)


SAVED = {
    "plain": lambda rows: "file,label\n" + lines(rows),
    "no headings, backwards": lambda rows: lines(rows[::-1]),
    "excel": lambda rows: (
        "\ufeffsep=;\r\nPhotos, May;;\r\n;;\r\nID;CLASS;File Name\r\n"
        + lines(rows, "7;{1};{0}\r\n;;\r\n")
    ),
    "tabs": lambda rows: "image_path\tnote\tcategory\n" + lines(rows, '{0}\t"a,\nb"\t {1} \n'),
    "windows": lambda rows: (
        "path, label\n" + lines(rows, '.\\{0}, "{1}"\n').replace("/", "\\").replace("png", "PNG")
    ),
    "no extensions": lambda rows: (
        "image_id,target\n" + lines(rows).replace(".png", "").replace("my pics", "My Pics")
    ),
    "repeats": lambda rows: "file,label\n" + lines(rows + rows[:2]).replace(",red", ",Red", 1),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_list_is_the_folder_however_it_was_saved(way, rows, read, tmp_path):
    listed = read(SAVED[way](rows))["all"]
    folder = read_source(str(tmp_path / "my pics"), SPLITS)["all"]
    assert files_of(listed) == files_of(folder)
    assert listed.class_names == folder.class_names
    assert listed.labels.tolist() == folder.labels.tolist()


def test_faults_name_their_row(rows, read):
    head = "Title\nfile,label\n" + lines(rows[:2])
    for line, message in {
        "gone.png,red": "row 5: there is no file 'gone.png'",
        "my pics,red": "row 5: there is no file",
        f"./{rows[0][0]},red": "row 5: .* has the label 'red', and 'blue' in row 3",
        '"unclosed,red\nb.png,red': "Cannot read",
    }.items():
        with pytest.raises(vac.InputError, match=message):
            read(head + line)
    with pytest.raises(vac.InputError, match="row 2: the split is 'later'"):
        read("file,label,split\n" + lines(rows, "{0},{1},later\n"))
    with pytest.raises(vac.InputError, match=r"row 3: no training .* 'bleu'. Did you mean 'blue'"):
        read(f"file,label,split\n{rows[0][0]},blue,train\n{rows[1][0]},bleu,test")
    with pytest.raises(vac.InputError, match="CSV UTF-8"):
        read(head, encoding="utf-16")
    german = "Foto;Art\n" + lines(rows, "{0};{1}\n")
    with pytest.raises(vac.InputError, match=r"'Foto', 'Art'.*--columns"):
        read(german)
    assert len(read(german, ["file=foto", "label=Art"])["all"]) == 24


def test_its_own_splits_stand(rows, read, tmp_path):
    names = ["Train", "TRAIN", "val", "test"] * 6
    with_splits = [(*row, name) for row, name in zip(rows, names, strict=True)]
    splits = read("file,label,split\n" + lines(with_splits, "{0},{1},{2}\n"))
    sizes = {name: len(split) for name, split in splits.items()}
    assert sizes == {"train": 12, "validation": 6, "test": 6}
    assert files_of(splits["test"]) == [tmp_path / file for file, _ in rows[3::4]]


@pytest.mark.parametrize("seed", range(5))
def test_no_group_and_no_copy_lies_on_both_sides(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(3, 600, p=[0.7, 0.25, 0.05])
    groups = random.integers(80, size=600)
    images = random.integers(0, 256, (600, 4, 4, 3), np.uint8)
    images[:10] = images[10:20]
    whole = {"all": Split(images, np.arange(600), labels, None, groups=groups)}
    for divide, share in ((with_test_split, 0.2), (resplit, 0.15)):
        parts = divide(whole, seed)
        assert sum(len(set(part.groups[part.rows])) for part in parts.values()) == len(set(groups))
        assert sum(len(set(part.digests())) for part in parts.values()) == 590
        assert len(parts["test"]) / 600 == pytest.approx(share, abs=0.04)
        assert len(set(parts["train"].labels)) == 3

    a_group_for_each_class = Split(
        images[20:], np.arange(580), labels[20:], None, groups=labels[20:]
    )
    with pytest.raises(vac.InputError, match="whole class"):
        with_test_split({"all": a_group_for_each_class}, seed)


@pytest.mark.slow
def test_every_command_takes_one(rows, command, tmp_path):
    data = tmp_path / "list.csv"
    with_cameras = [(*row, number % 8) for number, row in enumerate(rows)]
    data.write_text("Foto,Art,Kamera\n" + lines(with_cameras, "{0},{1},{2}\n"))
    run = tmp_path / "run"
    columns = "--columns=file=Foto,label=Art,group=Kamera"
    options = "--epochs=2", "--validate", "--balance", "--tensorboard", "--curriculum=none"

    status, printed, _ = command("train", f"--data={data}", columns, f"--output={run}", *options)
    assert status == 0
    assert "15 training, 3 validation and 6 test" in printed
    assert "val_accuracy" in (run / "history.csv").read_text()
    assert list((run / "logs/validation").iterdir())

    assert vac.evaluate(run, data, ["clean"]).to_dict()["models"]["run"]["clean"]["images"] == 6

    _, printed, _ = command("predict", run, data, columns)
    assert len(printed.splitlines()) == 25

    foggy = tmp_path / "fog"
    _, printed, _ = command("corrupt", data, columns, "--corruption=fog", f"--output={foggy}")
    assert "Wrote 24 images" in printed
