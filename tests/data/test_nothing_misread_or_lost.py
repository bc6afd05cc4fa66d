import os
import shutil
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac._utils.files import csv_text, replacing, sweep
from keras_vac.data.cache import Cache
from keras_vac.data.classes import match_classes
from keras_vac.data.quality import quality_of
from keras_vac.data.sources import SPLITS, read_source
from keras_vac.data.split import pixel_digest
from keras_vac.data.store import stored
from keras_vac.images import decode as decoding

PIXELS = np.full((100, 100), 7, np.uint8)


def test_the_cache_leaves_the_last_of_a_disk(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=50_000_000))
    assert np.array_equal(Cache(tmp_path, 10**9).fetch(("a",), lambda: PIXELS), PIXELS)
    assert not list(tmp_path.iterdir())

    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**10))
    Cache(tmp_path, 10**9).fetch(("a",), lambda: PIXELS)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_sweep_clears_only_the_scratch_of_a_writer_that_was_killed(tmp_path):
    killed = tmp_path / ".partial-aaaaaaaa"
    (killed / "model.displaced").mkdir(parents=True)
    (killed / ".keras-vac.lock").touch()
    foreign = tmp_path / ".partial-bbbbbbbb"
    foreign.mkdir()
    (foreign / "notes.txt").write_text("mine")

    with replacing(tmp_path / "notes.txt") as draft:
        draft.write_text("new")
        sweep(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {foreign.name, "model", "notes.txt"}
    assert (tmp_path / "notes.txt").read_text() == "new"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes.")
def test_entries_are_private_in_a_shared_folder_and_expire(tmp_path):
    tmp_path.chmod(0o755)
    old = tmp_path / f"{'0' * 32}.pixels"
    recent = tmp_path / f"{'1' * 32}.pixels"
    notes = tmp_path / "notes.txt"
    for entry, days in ((old, 8), (recent, 1), (notes, 8)):
        entry.write_bytes(b"x")
        entry.chmod(0o644)
        last_used = time.time() - days * 86400
        os.utime(entry, (last_used, last_used))
    Cache(tmp_path, 10**9).fetch(("a",), lambda: PIXELS)
    assert [entry.stat().st_mode & 0o777 for entry in tmp_path.glob("*.pixels")] == [0o600, 0o600]
    assert not old.exists()
    assert recent.exists()
    assert notes.exists()


def test_a_file_that_is_replaced_leaves_no_wrong_entry(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_VAC_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KERAS_VAC_CACHE_GB")
    split = read_source(str(photos(tmp_path / "photos")), SPLITS)["all"]
    split.digests()
    shutil.copy(split.pictures.paths[-1], split.pictures.paths[0])
    with pytest.raises(vac.InputError, match="has changed"):
        stored(split, 16).picture(0)
    assert not list((tmp_path / "cache").glob("*"))
    stored(split, 16).picture(1)
    assert len(list((tmp_path / "cache").glob("*"))) == 1


@pytest.mark.parametrize(
    "edit", [lambda text: text.replace("\n", ",mine\n"), lambda text: text.replace(",red", ",rose")]
)
@pytest.mark.slow
def test_predict_keeps_a_table_that_was_edited(
    edit, trained_run, photos, tmp_path, command, refusal
):
    table = tmp_path / "out.csv"
    arguments = ("predict", trained_run, photos(tmp_path / "photos", count=1), f"--output={table}")
    for _ in range(2):  # Its own table may be written over.
        status, _, _ = command(*arguments)
        assert status == 0
    edited = edit(table.read_text())
    table.write_text(edited)
    assert "has been edited" in refusal(*arguments)
    assert table.read_text() == edited


@pytest.mark.slow
def test_overwriting_a_run_takes_its_report_along(trained_run, npz, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    vac.evaluate(run, npz, ["clean"]).save(run)
    report = [run / name for name in ("report.html", "results.json", "results.csv")]
    assert all(file.exists() for file in report)
    vac.train(npz, run, epochs=1, limit=6, overwrite=True)
    assert not any(file.exists() for file in report)


@pytest.fixture
def listed(tmp_path):
    """Read a list with one picture for each of these ends of rows."""

    def read(heading, *ends):
        lines = [heading]
        for number, end in enumerate(ends):
            Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / f"{number}.png")
            lines.append(f"{number}.png,{end}")
        (tmp_path / "list.csv").write_text("\n".join(lines))
        return read_source(str(tmp_path / "list.csv"), SPLITS)

    return read


@pytest.mark.parametrize(
    ("heading", "end"), [("file,label", ""), ("file,label,notes", ","), ("file,label,group", ",1")]
)
def test_a_comma_in_a_label_needs_quotes(heading, end, listed):
    with pytest.raises(vac.InputError, match=r"row 3.*double quotes"):
        listed(heading, f"Tern{end}", f"Gull, herring{end}", f"Gull, common{end}")
    split = listed(heading, f'"Gull, herring"{end}', f"Tern{end},")["all"]
    assert split.class_names == ("Gull, herring", "Tern")


def test_numbers_and_empty_cells_as_spreadsheets_write_them(listed):
    split = listed("file,label", "7", "7", "007", "7.0", "8.0", "NA", "#N/A")["all"]
    assert split.class_names == ("7", "8")
    assert split.labels.tolist() == [0, 0, 0, 0, 1]


def test_labels_from_one_meet_unnamed_outputs_in_numeric_order(listed):
    split = listed("file,label", *range(1, 11))["all"]
    expected = [int(split.class_names[label]) - 1 for label in split.labels]
    assert match_classes(split, "m", None, 10).targets.tolist() == expected


def test_a_dataset_column_is_the_split_if_it_says_train_and_test(listed):
    assert {*listed("file,label,dataset", "a,train", "b,train", "a,Test")} == {"train", "test"}
    assert {*listed("file,label,dataset", "a,flickr", "b,flickr")} == {"all"}


def test_a_group_that_a_list_puts_in_two_splits_is_not_tested_on(listed):
    splits = listed("file,label,split,group", "a,train,x", "b,train,y", "a,test,x", "a,test,z")
    assert splits["test"].rows.tolist() == [3]


def test_a_negative_number_is_no_formula():
    assert csv_text([["-1", "-1+cmd", "-"]]) == "-1,'-1+cmd,'-\r\n"


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_picture_is_held_once_and_a_strip_is_not_enlarged_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_PIXELS_IN_A_STRIP", 50_000)
    file = tmp_path / "large.jpg"
    Image.radial_gradient("L").resize((2000, 1500)).convert("RGB").save(file)
    np.testing.assert_array_equal(decoding.decode(file), Image.open(file))
    assert peak_bytes(lambda: pixel_digest(decoding.decode(file))) < 1.2 * 9_000_000
    assert peak_bytes(lambda: quality_of(np.zeros((1, 400, 3), np.uint8), 224)) < 50_000_000


def test_threads_decode_within_a_budget_of_pixels(tmp_path, monkeypatch):
    Image.new("RGB", (100, 100)).save(tmp_path / "a.png")
    monkeypatch.setattr(decoding, "_PIXELS_AT_ONCE", 25_000)
    inside = set()
    counts = []
    as_rgb = decoding._as_rgb

    def watched(image):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        counts.append(len(inside))
        inside.remove(threading.get_ident())
        return as_rgb(image)

    monkeypatch.setattr(decoding, "_as_rgb", watched)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(decoding.decode, [tmp_path / "a.png"] * 32))
    assert max(counts) == 2
