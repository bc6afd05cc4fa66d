"""Every command replaces its own earlier output, and nothing else."""

import codecs
import json
import os
import resource
import signal
import subprocess
import sys

import pytest
from PIL import Image

import keras_vac as vac
from keras_vac._utils.files import replacing


@pytest.fixture(scope="module")
def results(colour_model, pictures):
    return {
        gain: vac.evaluate({"m": colour_model(gain=gain)}, pictures(9), "clean") for gain in (1, -1)
    }


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("explain {run} --data={npz} --limit=2 --output={out}/mine.png", "mine.png"),
        ("explain {run} --data={npz} --limit=2 --output={out}/mine.jpg", "mine.jpg"),
        ("predict {run} {photos} --output={out}/labels.csv", "labels.csv"),
        ("corrupt {photos} --corruption=fog --overwrite --output={out}/mine.png", "mine.png"),
        ("evaluate {run} --data={npz} --suites=clean --output={out}", "results.csv"),
        ("report {results} --output={out}", "results.json"),
        ("report {results} --output={out}/index.html", "index.html"),
        ("report {results} --output={out} --plots=pdf", "headline.pdf"),
    ],
)
@pytest.mark.slow
def test_whose_file_it_is(
    arguments, name, trained_run, npz, photos, results, tmp_path, command, refusal
):
    results[1].save(tmp_path / "results")
    places = {
        "run": trained_run,
        "npz": npz,
        "photos": photos(tmp_path / "photos"),
        "results": tmp_path / "results",
    }
    arguments = arguments.format(out=tmp_path / "out", **places).split()
    mine = tmp_path / "out" / name
    mine.parent.mkdir()
    Image.new("RGB", (9, 9)).save(mine, "PNG")
    assert "keras-vac did not write it" in refusal(*arguments)
    assert Image.open(mine).size == (9, 9)
    assert list(mine.parent.iterdir()) == [mine]
    mine.unlink()
    assert command(*arguments)[0] == 0
    first = mine.stat().st_mtime_ns
    assert command(*arguments)[0] == 0
    assert mine.stat().st_mtime_ns > first


def test_predict_refuses_a_file_with_only_a_byte_order_mark(photos, tmp_path, refusal):
    table = tmp_path / "labels.csv"
    table.write_bytes(codecs.BOM_UTF8)
    arguments = "predict", "model.keras", photos(tmp_path / "photos"), f"--output={table}"
    assert "keras-vac did not write it" in refusal(*arguments)


def test_a_report_of_kept_results_spares_the_newer_ones(results, tmp_path, command, refusal):
    results[1].save(tmp_path)
    (tmp_path / "results.json").rename(tmp_path / "monday.json")
    assert [command("report", tmp_path / "monday.json")[0] for _ in range(2)] == [0, 0]
    results[-1].save(tmp_path)
    assert "would replace" in refusal("report", tmp_path / "monday.json")
    assert json.loads((tmp_path / "results.json").read_text()) == results[-1].to_dict()


@pytest.fixture
def small_files():
    """Limit the size of files, as a full disk does. None lifts the limit."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    soft, hard = limits

    def limit(size=4096):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size or soft, hard))

    yield limit
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)


def test_a_failed_write_keeps_the_whole_earlier_report(results, tmp_path, small_files):
    results[1].save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    small_files()
    with pytest.raises(OSError):
        results[-1].save(tmp_path)
    small_files(None)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_file_size_limit_in_export_is_one_line(trained_run, tmp_path, refusal, small_files):
    small_files(500_000)
    message = refusal("export", trained_run, f"--output={tmp_path}")
    small_files(None)
    assert "File too large" in message
    assert not list(tmp_path.iterdir())


def test_export_replaces_only_an_export_of_ours(colour_model, tmp_path):
    colour_model().export(tmp_path / "1", verbose=False)
    with pytest.raises(vac.InputError, match="did not write it"):
        vac.export(colour_model(), tmp_path, overwrite=True)


def test_what_a_killed_write_left_is_cleared_but_not_a_live_one(tmp_path):
    program = f"""
import os, pathlib
from keras_vac._utils.files import replacing
with replacing(pathlib.Path({str(tmp_path)!r}, "1")) as draft:
    draft.mkdir()
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", program])
    assert len(list(tmp_path.iterdir())) == 1
    with replacing(tmp_path / "2") as slow, replacing(tmp_path / "3") as quick:
        slow.mkdir()
        quick.mkdir()
    assert sorted(os.listdir(tmp_path)) == ["2", "3"]  # noqa: PTH208


def test_a_report_may_not_become_a_class(trained_run, photos, tmp_path, refusal):
    flags = f"--data={photos(tmp_path)}", f"--output={tmp_path / 'out'}"
    assert "among the classes" in refusal("evaluate", trained_run, *flags)


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("--output=a  # note", "a"),
        ('--output="a #1" # it\'s "mine"', "a #1"),
        ("--output=a#1", "a#1"),
    ],
)
@pytest.mark.slow
def test_a_flag_files_comment_is_no_part_of_a_name(
    line, folder, results, tmp_path, command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    results[1].save("results")
    (tmp_path / "flags.txt").write_text(line)
    assert command("report", "results", "--flagfile=flags.txt")[0] == 0
    assert (tmp_path / folder / "report.html").exists()
