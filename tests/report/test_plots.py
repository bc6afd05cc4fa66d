import html
import re

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from keras_vac._utils.errors import InputError
from keras_vac.report.page import html_report, save_plots
from keras_vac.report.sections import all_panels
from keras_vac.report.verdict import verdict_on


def drawn(results, name):
    """The axes of the page's plot of that name."""
    models = results["models"]
    plots = {}
    for panel in all_panels(models, verdict_on(models)):
        plots |= {plot.name: plot for plot in panel.plots}
    figure = Figure()
    plots[name].draw(figure)
    return figure.axes[0]


def test_a_sweep_draws_each_models_errors_inside_its_band(pair):
    axes = drawn(pair, "contrast")
    assert axes.get_xscale() == "log"
    sweeps = [model["contrast"] for model in pair["models"].values()]
    for sweep, line, band in zip(sweeps, axes.lines[:2], axes.collections, strict=True):
        assert list(line.get_xdata()) == sweep["factors"]
        assert list(line.get_ydata()) == sweep["errors"]
        band_heights = band.get_paths()[0].vertices[:, 1]
        assert set(band_heights) == set(np.ravel(sweep["intervals"]))


def test_the_mix_stacks_the_strongest_blur_lowest(every_sweep):
    axes = drawn(every_sweep, "blur_mix")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["σ 2", "σ 1", "sharp"]
    assert [round(area.get_data().values[-1]) for area in axes.patches] == [7, 20, 100]


@pytest.mark.slow
def test_each_plot_is_saved_under_its_name(pair, tmp_path):
    paths = save_plots(pair, tmp_path)
    assert [path.name for path in paths] == [
        "headline.png",
        "corruptions.png",
        "contrast.png",
        "calibration.png",
    ]
    assert set(tmp_path.iterdir()) == set(paths)

    # Each model has a colour of its own, and the same one as on the page.
    on_page = re.findall(r'class="mark \w+" style="background: #(\w{6})', html_report(pair))
    with Image.open(paths[0]) as headline:
        in_plot = {bytes(rgb).hex() for _, rgb in headline.convert("RGB").getcolors(10**6)}
    assert len(in_plot & set(on_page)) == 2


@pytest.mark.slow
def test_a_plot_replaces_only_one_that_has_our_stamp(results, model, tmp_path):
    clean_only = results(net=model(suites=()))
    paths = save_plots(clean_only, tmp_path)
    assert save_plots(clean_only, tmp_path) == paths

    Figure(figsize=(1, 1)).savefig(paths[0], dpi=160)  # A user's own, at our resolution.
    theirs = paths[0].read_bytes()
    with pytest.raises(InputError, match="keras-vac did not write it"):
        save_plots(clean_only, tmp_path)
    assert paths[0].read_bytes() == theirs


@pytest.mark.filterwarnings("error")
def test_legends_keep_awkward_names(awkward, tmp_path):
    models = {}
    for name, model in awkward["models"].items():
        models[name] = {key: model[key] for key in ("clean", "images", "family", "input")}
    headline, _ = save_plots(awkward | {"models": models}, tmp_path, format="svg")

    # Matplotlib draws outlines, and leaves each line's text in a comment.
    comments = re.findall("<!-- (.*?) -->", headline.read_text("utf-8"))
    labels = [html.unescape(comment) for comment in comments]
    assert set(list(models)[:5]) <= set(labels)
    # It is escaped where no installed font has the character.
    assert "modèle 猫" in labels or r"modèle \u732b" in labels


def test_the_callers_style_neither_changes_the_report_nor_is_changed(pair):
    plain = html_report(pair)
    theirs = {"text.usetex": True, "axes.facecolor": "black", "font.size": 30}
    with matplotlib.rc_context(theirs):
        assert html_report(pair) == plain
        assert [matplotlib.rcParams[key] for key in theirs] == list(theirs.values())


def test_an_unknown_format_is_refused(pair, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'png'"):
        save_plots(pair, tmp_path, format="pgn")
