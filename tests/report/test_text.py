import csv
import io
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from keras_vac.report.csv_files import results_csv
from keras_vac.report.text import text_table


def test_says_what_was_measured_and_how(pair):
    pair["models"]["vac"] |= {"device": "GPU", "hints": ["Check the class order."]}
    pair["models"]["vac"]["input"] |= {
        "value_range": [0, 1],
        "preprocess": "preprocess_input",
        "resize": "squash",
    }
    text = text_table(pair)
    assert text.isascii(), "A console of any encoding must be able to print it."
    for expected in (
        "vac has the lower mCE",
        "Input (vanilla): 32x32 RGB, centre crop, values 0 to 255, no preprocessing.",
        "Input (vac): 32x32 RGB, squashed to fit, values 0 to 1, then preprocess_input.",
        "Ran as (vac): SavedModel on the GPU",
        "Corruptions: generated at the cifar strengths",
        "Hint for vac: Check the class order.",
    ):
        assert expected in text


def test_eight_models_fit_the_width_with_every_figure_on_its_models_row(every_sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = text_table(every_sweep)
    assert max(map(len, text.splitlines())) <= 100
    assert "\x1b" not in text
    assert "Distance from the CNNs' line" in text
    for name, model in every_sweep["models"].items():
        own_lines = [line for line in text.splitlines() if line.startswith(name)]
        rows = re.sub(" +", " ", "\n".join(own_lines))
        for suite, key in ("clean", "error"), ("corruptions", "mce"), ("translation", "mean_error"):
            low, high = model[suite]["interval"]
            assert f"{model[suite][key]:.1f} [{low:.1f}, {high:.1f}]" in rows


def test_awkward_names_are_printed_whole(awkward):
    lines = text_table(awkward).splitlines()
    assert max(map(cell_len, lines)) <= 100
    *short, long = awkward["models"]
    for name, line in zip(short, lines[3:10], strict=True):
        assert line.startswith(name)
    assert lines[10].split()[0] + lines[11] == long
    assert "  =cmd().jpg: evaluated as =cmd(), served as dog. It is stored sideways." in lines


def test_a_name_cannot_steer_the_terminal(results, model):
    text = text_table(results(**{"a\x1b[2J\nb\udcff": model()}))
    assert r"a\x1b[2J\nb\udcff" in text
    assert text.replace("\n", "").isprintable()


def csv_rows(results):
    return list(csv.DictReader(io.StringIO(results_csv(results))))


def test_csv_has_a_row_for_each_cell_and_summary(pair):
    rows = [row for row in csv_rows(pair) if row["model"] == "vac"]
    found = {(row["suite"], row["measure"], row["condition"], row["level"]): row for row in rows}
    assert len(found) == len(rows) == (2 + 2) + (2 + 4 + 75) + (2 + 7)

    def check(key, value, interval):
        written = [float(found[key][column]) for column in ("value", "low", "high")]
        assert written == pytest.approx([value, *interval], rel=1e-5)

    corruptions = pair["models"]["vac"]["corruptions"]
    check(("corruptions", "mce", "", ""), corruptions["mce"], corruptions["interval"])
    fog_errors = corruptions["errors"]["fog"]
    fog_intervals = corruptions["intervals"]["fog"]
    check(("corruptions", "error", "fog", "4"), fog_errors[3], fog_intervals[3])
    contrast = pair["models"]["vac"]["contrast"]
    check(("contrast", "error", "", "0.3"), contrast["errors"][1], contrast["intervals"][1])
    assert found["clean", "class_error", "cat", ""]["images"] == "200"


def test_csv_keeps_formulas_as_text(awkward):
    rows = csv_rows(awkward)
    for column in "model", "condition":
        cells = {row[column] for row in rows}
        assert {"'=cmd()", "modèle 猫"} <= cells
        assert "=cmd()" not in cells


@pytest.mark.slow
def test_importing_loads_no_heavy_library():
    code = "import sys; from keras_vac.report import markdown, page, text; print(*sys.modules)"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(child.stdout.split())
    assert "keras_vac.report.sections.curves" in loaded
    assert not loaded & {"keras", "tensorflow", "matplotlib"}
