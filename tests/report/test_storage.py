import copy
import json
import re

import pytest

from keras_vac._utils.errors import InputError
from keras_vac.report import page
from keras_vac.report.csv_files import results_csv
from keras_vac.report.page import html_report, html_table, write_report
from keras_vac.report.text import text_table
from keras_vac.results.comparison import read_results


def saved(results, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results))
    return path


def refusal(paths):
    with pytest.raises(InputError) as caught:
        read_results(paths)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_written_folder_reads_back_and_rebuilds_the_same_report(pair, tmp_path):
    pair["models"]["vac"]["a later suite"] = {"error": 1}
    write_report(pair, tmp_path)
    written = sorted(path.name for path in tmp_path.iterdir())
    assert written == ["report.html", "results.csv", "results.json"]
    assert read_results(str(tmp_path)) == pair
    assert read_results([tmp_path, tmp_path / "results.json"]) == pair
    assert html_report(read_results(tmp_path)) == (tmp_path / "report.html").read_text("utf-8")


def test_the_figures_are_saved_even_if_drawing_fails(pair, tmp_path, monkeypatch):
    def fail(results):
        raise MemoryError

    monkeypatch.setattr(page, "html_report", fail)
    with pytest.raises(MemoryError):
        write_report(pair, tmp_path)
    assert read_results(tmp_path) == pair


def test_merging_tells_namesakes_apart_and_still_pairs_them(results, model, tmp_path):
    monday = saved(results(net=model(0.1, 0.1), other=model(0.3)), tmp_path / "monday/results.json")
    newer = results(net=model(0.2)) | {"versions": {"keras": "3.17.0"}}
    friday = saved(newer, tmp_path / "friday/results.json")
    both = read_results([monday, friday.parent])
    assert list(both["models"]) == ["net (monday)", "other", "net (friday)"]
    example = both["models"]["other"]["corruptions"]["examples"][0]
    assert list(example["predictions"]) == ["net (monday)", "other"]
    assert both["versions"] == {"keras-vac": "0.1.0", "keras": "3.16.0, 3.17.0"}
    assert "net (monday) has the lowest mCE" in text_table(both)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/eval/results.json", "b/eval/results.json"], ["net (a/eval)", "net (b/eval)"]),
        (["a/old.json", "a/new.json"], ["net (a/old.json)", "net (a/new.json)"]),
    ],
)
def test_namesakes_in_folders_of_one_name(results, model, tmp_path, paths, names):
    files = [saved(results(net=model(suites=())), tmp_path / path) for path in paths]
    assert list(read_results(files)["models"]) == names


def test_merging_never_drops_a_model(results, model, tmp_path):
    models = {"net": model(suites=()), "net (b)": model(suites=())}
    first = saved(results(**models), tmp_path / "a/results.json")
    second = saved(results(net=model(suites=())), tmp_path / "b/results.json")
    assert list(read_results([first, second])["models"]) == ["net (a)", "net (b)", "net (b) 2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": 1, "mod', "Cannot read"),
        ("[]", "no format number"),
        ('{"format": 2}', "Upgrade keras-vac"),
        ('{"format": 1, "versions": {}}', "models: Field required"),
        (
            '{"format": 1, "versions": {}, "models": {}}',
            "models: Dictionary should have at least 1 item",
        ),
        (
            '{"format": 1, "versions": {}, "models": {"a\\nb": 3}}',
            r"models.a\nb: Input should be a valid dict",
        ),
        pytest.param("[" * 100_000, "Give a file that keras-vac", id="deep"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "results.json").write_text(content)
    assert cause in refusal(tmp_path)


def test_missing_files_are_refused(tmp_path):
    assert "results.json does not exist" in refusal(tmp_path)
    assert "No results" in refusal([])


@pytest.mark.parametrize(
    ("block", "key", "value", "cause"),
    [
        ("clean", "error", float("nan"), "models.vac.clean.error: Input should be"),
        ("clean", "interval", [1], "clean.interval: List should have at least 2"),
        ("clean", "per_image", "not packed", "clean: These are not packed counts"),
        ("corruptions", "cells", 2, "corruptions: per_image is damaged"),
        ("corruptions", "intervals", {}, "corruptions: it needs one value and one interval"),
        ("contrast", "errors", [1, 2], "contrast: it needs one value and one interval"),
    ],
)
def test_damage_is_located(pair, tmp_path, block, key, value, cause):
    pair["models"]["vac"][block][key] = value
    assert cause in refusal(saved(pair, tmp_path / "results.json"))


def test_the_sparest_results_that_are_accepted_can_be_shown(results, model, tmp_path):
    spare = model(0, 0, images=1, classes=("cat",), source=None, device=None)
    spare["clean"] |= {
        "classes": [{"name": "cat", "images": 0, "error": None}],
        "calibration": {"ece": 0, "bins": []},
    }
    spare["contrast"] |= {"factors": [0], "errors": [0], "intervals": [[0, 0]]}
    spare["corruptions"] |= {"groups": {}, "table": None, "examples": []}
    spare["training"] = {"curriculum": "custom", "epochs": 2, "mix": [{}, {"0.5": 1}]}
    spare["serving"] = {"files": 1, "disagreements": []}
    spare["ecpe"] = {"factors": [1], "values": [0], "intervals": [[0, 0]], "images": 1}
    # The names are those of a dict's methods, which a template could take for them.
    twins = results(items=spare, values=copy.deepcopy(spare))
    read = read_results(saved(twins, tmp_path / "results.json"))
    for view in (text_table, html_table, html_report):
        shown = re.sub('"data:[^"]*"', "", view(read))
        assert "items and values are within noise" in shown
        assert "None" not in shown
    assert "items,clean,class_error,cat,,,,,0" in results_csv(read)


def test_merging_keeps_each_files_notice(results, model, tmp_path):
    unlabelled = results(net=model(suites=())) | {"notice": "These pictures have no labels."}
    first = saved(unlabelled, tmp_path / "a/results.json")
    second = saved(results(other=model(suites=())), tmp_path / "b/results.json")
    assert "Of net: These pictures have no labels." in text_table(read_results([first, second]))
