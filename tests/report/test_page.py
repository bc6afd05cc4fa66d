import html
import json
import os
import re
import shutil
import subprocess

import pytest

from keras_vac.report.page import html_report, html_table
from keras_vac.report.sections import all_panels
from keras_vac.report.sections.clean import class_rows
from keras_vac.report.verdict import verdict_on

# A frame sets the width, because a headless window cannot be as narrow as a phone.
PHONE = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe width="360" height="700" srcdoc="%s"></iframe>
<script>
onload = () => {
  const page = frames[0].document;
  page.querySelectorAll("details").forEach((details) => (details.open = true));
  const legend = [...page.querySelectorAll("#sweeps .legend .model")];
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    injected: page.querySelectorAll("script, [onerror]").length,
    drawn: [...page.images].map((image) => image.naturalWidth > 0),
    title: page.title,
    legend: legend.map((name) => name.innerText.trim()),
  });
};
</script>"""


def sections(page):
    return " ".join(re.findall(r'<(?:header|section) id="(\w+)"', page))


@pytest.mark.slow
def test_sections_follow_the_blocks_that_are_present(every_sweep, results, model):
    page = html_report(every_sweep)
    assert sections(page) == (
        "verdict summary corruptions sweeps ecpe trends classes calibration examples curriculum "
        "serving method"
    )
    plots = {"sweeps": 8, "ecpe": 1, "trends": 9, "calibration": 1, "curriculum": 1}
    assert page.count('class="plot"') == sum(plots.values())
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', page)) == {"data:", "#"}

    sharp = model(suites=(), training={"curriculum": "none", "epochs": 1, "mix": [{"0": 1.0}]})
    assert sections(html_report(results(a=sharp))) == "verdict summary classes calibration method"


def test_heat_maps_show_each_cell_and_the_difference(pair):
    models = pair["models"]
    before = models["vanilla"]["corruptions"]["errors"]["snow"][4]
    after = models["vac"]["corruptions"]["errors"]["snow"][4]

    vanilla, vac, difference = all_panels(models, verdict_on(models))[0].content
    assert vanilla.rows["Snow"][4].text == f"{before:.0f}"
    assert vac.rows["Snow"][4].text == f"{after:.0f}"
    assert difference.model == "vac"
    assert difference.minus == "vanilla"
    assert difference.rows["Snow"][4].text == f"{after - before:+.0f}"


def test_classes_are_matched_by_name_and_the_worst_comes_first(model):
    a = model(suites=())
    a["clean"]["classes"] = [
        {"name": "crane", "images": 5, "error": 20},
        {"name": "cat", "images": 5, "error": 40},
        {"name": "crane", "images": 5, "error": 80},
    ]
    b = model(suites=())
    b["clean"]["classes"] = [
        {"name": "cat", "images": 5, "error": 60},
        {"name": "owl", "images": 0, "error": None},
    ]
    assert [(row.name, row.errors) for row in class_rows({"a": a, "b": b})] == [
        ("crane", {"a": 80}),
        ("cat", {"a": 40, "b": 60}),
        ("crane", {"a": 20}),
    ]


def test_the_notebook_fragment_keeps_names_as_text(awkward):
    fragment = html_table(awkward)
    assert not re.search("<(script|img|style|html)", fragment)
    assert all(name in html.unescape(fragment) for name in awkward["models"])


def find_browser():
    for name in ("chromium", "google-chrome", "chromium-browser"):
        browser = shutil.which(name)
        if browser:
            return browser
    reason = "Needs chromium or google-chrome on PATH."
    if os.environ.get("CI"):
        pytest.fail(reason)
    return pytest.skip(reason)


def seen_on_a_phone(browser, page, folder):
    """What the script in `PHONE` finds in `page`."""
    phone = folder / "phone.html"
    phone.write_text(PHONE % html.escape(page), "utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={folder / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root with its sandbox on.
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", phone.as_uri()], capture_output=True, timeout=120
    )
    found = re.search("<pre>(.+?)</pre>", shown.stdout.decode())
    assert found, shown.stderr.decode(errors="replace")
    return json.loads(html.unescape(found[1]))


def test_on_a_phone_nothing_overflows_and_names_stay_text(awkward, tmp_path):
    browser = find_browser()
    seen = seen_on_a_phone(browser, html_report(awkward), tmp_path)
    assert seen["overflow"] == 0
    assert seen["injected"] == 0
    assert seen["title"].startswith("Robustness report: <script>")
    assert seen["legend"] == list(awkward["models"])
    pictures = 6 + 2 * 8  # The plots, and a pair of examples for each model.
    assert seen["drawn"] == [True] * pictures
