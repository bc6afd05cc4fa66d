import numpy as np
import pytest

import keras_vac as vac
from keras_vac.results.gate import compared
from keras_vac.results.statistics import pack_counts


@pytest.fixture
def evaluation(colour_model, npz, tmp_path):
    """The arguments that score a model. A bias to blue costs nothing until the pictures fade."""

    def arguments(name, *flags, bias=0):
        file = tmp_path / f"{name}.keras"
        colour_model(bias=(bias, 0, 0)).save(file)
        common = f"--data={npz}", "--suites=contrast,hue", "--class_names=blue,green,red"
        return "evaluate", file, *common, f"--output={tmp_path / name}", *flags

    return arguments


@pytest.mark.slow
def test_it_names_what_got_worse_and_allows_a_rise(evaluation, command, tmp_path):
    assert command(*evaluation("last"))[0] == 0
    baseline = f"--baseline={tmp_path / 'last'}"
    summary = tmp_path / "summary.md"
    summary.write_text("An earlier step\n")
    status, output, _ = command(
        *evaluation("same", baseline, "--suites=contrast,hue,fog", f"--summary={summary}")
    )
    assert status == 0
    assert "none of 3 figures" in output
    assert "Not compared" in output
    assert "under fog" in output

    status, _, errors = command(*evaluation("<b>|new", baseline, f"--summary={summary}", bias=5))
    assert status == 1
    assert "worse than the baseline in mean error in the contrast sweep" in errors
    assert "clean error" not in errors
    assert (tmp_path / "<b>|new/report.html").exists()
    text = summary.read_text(encoding="utf-8")
    assert text.startswith("An earlier step\n")
    assert "**Passed" in text
    assert r"**Failed: \<b\>\|new is worse" in text
    assert command(*evaluation("allowed", baseline, "--max_rise=40", bias=5))[0] == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--limit=20", "other images"),
        ("--seed=1", "other images"),
        ("--max_rise=-1", "percentage"),
        ("--output={last}", "replace their own"),
        ("--baseline={last}/nowhere", "does not exist"),
        ("--summary={last}", "is a folder"),
    ],
)
@pytest.mark.slow
def test_refusals_come_before_the_scoring(flag, message, evaluation, command, refusal, tmp_path):
    command(*evaluation("last"))
    assert message in refusal(
        *evaluation("new", f"--baseline={tmp_path / 'last'}", flag.format(last=tmp_path / "last"))
    )
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_an_equal_model_rarely_fails_and_a_worse_one_mostly_does():
    random = np.random.default_rng(0)

    def model(*errors):
        wrong = [random.random(400) < error for error in errors]
        blocks = [
            {"error": 100 * w.mean(), "interval": [0, 100], "per_image": pack_counts(w)}
            for w in wrong
        ]
        return {
            "m": {
                "images": {"fingerprint": "", "seed": 0},
                "clean": blocks[0],
                "field": {f"site{n}": one for n, one in enumerate(blocks[1:])},
            }
        }

    def fails(first_error):
        baseline = model(*[0.2] * 12)
        candidate = model(first_error, *[0.2] * 11)
        return any(one.least_rise > 0 for one in compared(baseline, candidate))

    def failures(first_error):
        return np.mean([fails(first_error) for _ in range(200)])

    assert failures(0.2) < 0.06  # Twelve plain tests would fail a quarter of the time.
    assert failures(0.35) > 0.9


def test_the_verdict_says_when_crops_differ(colour_model, pictures):
    models = {"whole": colour_model(), "tight": vac.Classifier(colour_model(), crop_fraction=0.875)}
    data = pictures(6, (20, 24))
    table = str(vac.evaluate(models, data, "clean"))
    assert "cropped differently" in " ".join(table.split())
    assert "cropped" not in str(vac.evaluate([colour_model(), colour_model()], data, "clean"))
