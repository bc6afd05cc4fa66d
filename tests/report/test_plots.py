import html
import re

import matplotlib
import pytest
from matplotlib.figure import Figure
from PIL import Image

from keras_vac._utils.errors import InputError
from keras_vac.report.page import html_report, save_plots
from keras_vac.report.sections import all_panels
from keras_vac.report.wording import verdict


def drawn(results, name):
    figure = Figure()
    panels = all_panels(results["models"], verdict(results["models"]))
    next(plot for panel in panels for plot in panel.plots if plot.name == name).draw(figure)
    return figure.axes[0]


def test_a_sweep_draws_each_models_errors_inside_its_band(pair):
    axes = drawn(pair, "contrast")
    assert axes.get_xscale() == "log"
    for model, line, band in zip(
        pair["models"].values(), axes.lines[:2], axes.collections, strict=True
    ):
        sweep = model["contrast"]
        assert (list(line.get_xdata()), list(line.get_ydata())) == (
            sweep["factors"],
            sweep["errors"],
        )
        assert set(band.get_paths()[0].vertices[:, 1]) == {
            end for ends in sweep["intervals"] for end in ends
        }


def test_the_mix_stacks_the_strongest_blur_lowest(every_sweep):
    axes = drawn(every_sweep, "blur_mix")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["σ 2", "σ 1", "sharp"]
    assert [round(area.get_data().values[-1]) for area in axes.patches] == [7, 20, 100]


def test_each_plot_is_saved_under_its_name(pair, tmp_path):
    paths = save_plots(pair, tmp_path)
    assert [path.name for path in paths] == [
        "headline.png",
        "corruptions.png",
        "contrast.png",
        "calibration.png",
    ]
    assert set(tmp_path.iterdir()) == set(paths)
    marks = re.findall(r'class="mark \w+" style="background: #(\w{6})', html_report(pair))
    with Image.open(
        paths[0]
    ) as headline:  # Each model has a colour of its own, and the same one as on the page.
        assert (
            len(
                {bytes(rgb).hex() for _, rgb in headline.convert("RGB").getcolors(10**6)}
                & set(marks)
            )
            == 2
        )


@pytest.mark.filterwarnings("error")
def test_legends_keep_awkward_names(awkward, tmp_path):
    models = {
        name: {key: model[key] for key in ("clean", "images", "family", "input")}
        for name, model in awkward["models"].items()
    }
    headline, _ = save_plots(awkward | {"models": models}, tmp_path, format="svg")
    # Matplotlib draws outlines, and leaves each line's text in a comment.
    labels = [
        html.unescape(label) for label in re.findall("<!-- (.*?) -->", headline.read_text("utf-8"))
    ]
    assert set(list(models)[:5]) <= set(labels)
    assert (
        "modèle 猫" in labels or r"modèle \u732b" in labels
    )  # The latter where no installed font has the character.


def test_the_callers_style_neither_changes_the_report_nor_is_changed(pair):
    plain = html_report(pair)
    theirs = {"text.usetex": True, "axes.facecolor": "black", "font.size": 30}
    with matplotlib.rc_context(theirs):
        assert html_report(pair) == plain
        assert [matplotlib.rcParams[key] for key in theirs] == list(theirs.values())


def test_an_unknown_format_is_refused(pair, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'png'"):
        save_plots(pair, tmp_path, format="pgn")
