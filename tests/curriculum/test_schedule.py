import doctest
import math

import pytest

from keras_vac import InputError, Schedule
from keras_vac.curriculum import schedule as schedule_module


def test_published_schedules():
    assert Schedule.vac(epochs=200, sigma_max=2).segments == ((13, 2), (27, 1), (160, 0))
    from_8 = Schedule.vac(epochs=100, sigma_max=8)
    assert from_8.segments == ((1, 8), (3, 4), (5, 2), (11, 1), (80, 0))


@pytest.mark.parametrize(
    ("epoch", "mix"),
    [
        (0, {2: 1}),
        (12.99, {2: 1}),
        (13, {2: 0.325, 1: 0.675}),
        (40, {2: 0.065, 1: 0.135, 0: 0.8}),
        (500, {2: 0.065, 1: 0.135, 0: 0.8}),
    ],
)
def test_published_replay_shares(epoch, mix):
    assert Schedule.vac(200, 2).probabilities(epoch) == pytest.approx(mix)


def test_a_short_run_has_fractional_segments():
    schedule = Schedule.vac(3, 2)
    assert schedule.segments == ((0.2, 2), (0.4, 1), (2.4, 0))
    assert [min(schedule.probabilities(time)) for time in (0.19, 0.2, 0.59, 0.6)] == [2, 1, 1, 0]
    assert Schedule.vac(30, 8).segments[0] == (0.4, 8)


@pytest.mark.parametrize("sigma_max", [1, 2, 4, 8, 16])
def test_every_run_passes_through_every_level(sigma_max):
    for epochs in range(1, 320):
        lengths, sigmas = zip(*Schedule.vac(epochs, sigma_max).segments, strict=True)
        assert sigmas == (*(s for s in (16, 8, 4, 2, 1) if s <= sigma_max), 0)
        assert min(lengths) > 0
        assert sum(lengths) == pytest.approx(epochs)
        assert epochs // 5 <= sum(lengths[:-1]) <= epochs / 5 + 1e-9


def test_without_replay_and_with_a_level_twice():
    assert Schedule([(20, 2), (180, 0)], replay=False).probabilities(20) == {0: 1}
    assert Schedule([(1, 2), (2, 0), (1, 2)]).probabilities(3) == {2: 0.5, 0: 0.5}


def test_the_published_ablations():
    assert Schedule.named("linear", 200).segments == ((20, 2), (20, 1), (160, 0))
    assert Schedule.named("linear", 200).probabilities(40) == {2: 0.1, 1: 0.1, 0: 0.8}
    assert Schedule.named("inverse", 200).segments == ((13, 0), (27, 1), (160, 2))
    assert Schedule.named("steep", 200).segments == ((20, 2), (180, 0))
    assert Schedule.named("steep", 200).probabilities(20) == {0: 1}
    assert Schedule.named("continuous", 200).probabilities(10.5)[2] == pytest.approx(math.exp(-1))
    for epoch in (0, 199):
        assert Schedule.named("constant-100", 200).probabilities(epoch) == {2: 1}
        assert Schedule.named("constant-20", 200).probabilities(epoch) == {2: 0.2, 0: 0.8}


@pytest.mark.parametrize(
    ("epochs", "options"),
    [(15, {}), (3, {}), (200, {"sigma_max": 8, "deficit": 0.3, "cumulative": True})],
)
def test_unordered_holds_the_blurs_of_a_whole_curriculum_in_every_epoch(epochs, options):
    ordered = Schedule.named("vac", epochs, **options)
    unordered = Schedule.named("unordered", epochs, **options)
    mixes = [ordered.probabilities((tenth + 0.5) / 10) for tenth in range(10 * epochs)]
    overall = {sigma: sum(mix.get(sigma, 0) for mix in mixes) / len(mixes) for sigma in mixes[-1]}
    assert unordered.probabilities(0) == pytest.approx(overall)
    assert unordered.probabilities(epochs - 1) == unordered.probabilities(0)


@pytest.mark.parametrize("name", ["linear", "continuous", "steep"])
def test_ablations_scale_with_the_run(name):
    for epoch in range(200):
        short = Schedule.named(name, 15).probabilities(epoch * 15 / 200)
        assert short == pytest.approx(Schedule.named(name, 200).probabilities(epoch))


def test_the_deficit_and_the_authors_replay_weights():
    assert Schedule.vac(200, 2, deficit=0.05).segments == ((3, 2), (7, 1), (190, 0))
    # 0.29 * 100 is under 29 in floating point.
    assert Schedule.vac(100, 2, deficit=0.29).segments[-1] == (71, 0)
    authors = Schedule.vac(200, 2, cumulative=True).probabilities(40)
    assert authors == pytest.approx({2: 0.051, 1: 0.158, 0: 0.791}, abs=5e-4)


def test_a_function_is_asked_about_whole_epochs():
    mixes = [{2: 1.0, 0: 0.0}, {2: 0.2, 0: 0.8}]
    schedule = Schedule.from_function(lambda epoch: mixes[epoch])
    assert schedule.probabilities(0.9) == {2: 1.0}
    assert schedule.probabilities(1) == {2: 0.2, 0: 0.8}


@pytest.mark.parametrize("sigma_max", [3, 0, 0.5, -2, "2", float("nan")])
def test_sigma_max_must_be_a_power_of_two(sigma_max):
    with pytest.raises(InputError, match=r"power of two.*Schedule\(\["):
        Schedule.vac(10, sigma_max)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Schedule.vac(0, 2), "epochs must be"),
        (lambda: Schedule([]), "no schedule"),
        (lambda: Schedule([(0, 2)]), "no schedule"),
        (lambda: Schedule([20, 2]), "not a list of segments"),
        (lambda: Schedule([(5, -1)]), "from 0 to"),
        (lambda: Schedule.vac(10).probabilities(-1), "counts from 0"),
        (lambda: Schedule.from_function(lambda epoch: {2: 0.5}).probabilities(0), "add up to 1"),
        (lambda: Schedule.from_function(lambda epoch: 2).probabilities(0), "sigma: probability"),
    ],
)
def test_bad_schedules(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_docstring_examples():
    outcome = doctest.testmod(schedule_module)
    assert outcome.attempted and not outcome.failed
