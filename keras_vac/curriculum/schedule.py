"""Which blur levels an epoch holds, and in what shares."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate
from numbers import Real

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac.images.sigmas import check_sigmas

# From a sigma to its share of the images.
Mix = dict[float, float]
# A length in epochs, and a sigma.
Segment = tuple[float, float]

DEFICIT = 0.2
PAPER_EPOCHS = 200
WITH_REPLAY = ("vac", "linear", "inverse", "unordered")
WITH_DEFICIT = (*WITH_REPLAY, "steep")
NAMES = (*WITH_DEFICIT, "continuous", "constant-100", "constant-20")

_CONTINUOUS_RATE = 0.1
# Fractional lengths do not add up exactly in floating point: 0.2 + 0.4 > 0.6.
_ROUNDING = 1e-9


class Schedule:
    """A run of `(epochs, sigma)` segments. The last one goes on for as long as training does.

    With `replay`, an image in segment k takes the sigma of segment j <= k with probability
    n_j / (n_0 + ... + n_k), n being the lengths. Without it, every image takes the sigma of
    segment k. With `cumulative`, as in the authors' code but not their paper, a segment's weight is
    the epoch at which it ends instead of its length.

    >>> Schedule.vac(epochs=200, sigma_max=2).segments
    ((13, 2), (27, 1), (160, 0))
    >>> Schedule([(13, 2), (27, 1), (160, 0)]).probabilities(epoch=20)
    {2: 0.325, 1: 0.675}
    """

    def __init__(
        self, segments: Iterable[Segment], replay: bool = True, *, cumulative: bool = False
    ) -> None:
        if cumulative and not replay:
            raise InputError(
                "cumulative sets the weights of replay, and this schedule has none. Leave it out."
            )
        self.segments = _checked_segments(segments)
        self.replay = replay
        self.cumulative = cumulative
        self._ends = tuple(accumulate(length for length, _ in self.segments))

    @staticmethod
    def vac(
        epochs: int, sigma_max: float = 2, deficit: float = DEFICIT, *, cumulative: bool = False
    ) -> "Schedule":
        """The published schedule: for the `deficit` share of the run, sigma halves to 1 as the
        lengths double.

        Lengths are whole epochs, unless that would leave a level with none. Then they are fractions
        of an epoch.
        """
        blurred_epochs = deficit_epochs(epochs, deficit)
        sigmas = halvings(sigma_max)
        lengths = _doubling_lengths(int(epochs), blurred_epochs, levels=len(sigmas))
        return Schedule(zip(lengths, [*sigmas, 0], strict=True), cumulative=cumulative)

    @staticmethod
    def from_function(mix: Callable[[int], Mapping[float, float]]) -> "Schedule":
        """A schedule whose `{sigma: probability}` is `mix(epoch)`, for whole epochs counted
        from 0.
        """
        if not callable(mix):
            raise InputError(
                "from_function takes a function, such as `lambda epoch: {2: 0.2, 0: 0.8}`."
            )
        return FunctionSchedule(mix, steps_per_epoch=1)

    @staticmethod
    def named(
        name: str,
        epochs: int,
        sigma_max: float = 2,
        deficit: float | None = None,
        *,
        cumulative: bool = False,
    ) -> "Schedule":
        """One of vac, linear, inverse, continuous, steep, constant-100, constant-20 and
        unordered.
        """
        _check_options(name, deficit, cumulative)
        if deficit is None:
            deficit = DEFICIT
        return _named_schedule(name, epochs, sigma_max, deficit, cumulative)

    def probabilities(self, epoch: float) -> Mix:
        """The share of images at each sigma, `epoch` epochs into the run. It may be fractional."""
        if not epoch >= 0:
            raise InputError(f"epoch counts from 0, so it cannot be {epoch!r}.")
        return self._mix(epoch)

    def _mix(self, epoch: float) -> Mix:
        finished = [end for end in self._ends[:-1] if end <= epoch + _ROUNDING]
        current = len(finished)
        first = 0 if self.replay else current
        in_play = slice(first, current + 1)
        weights, sigmas = zip(*self.segments[in_play], strict=True)
        if self.cumulative:
            weights = self._ends[in_play]
        total = sum(weights)
        mix: Mix = {}
        for weight, sigma in zip(weights, sigmas, strict=True):
            mix[sigma] = mix.get(sigma, 0) + weight / total
        return mix

    def __repr__(self) -> str:
        arguments = f"{list(self.segments)}, replay={self.replay}"
        if self.cumulative:
            arguments += ", cumulative=True"
        return f"Schedule({arguments})"


class FunctionSchedule(Schedule):
    """Asks `function` for the mix of each step of a staircase. Steps need not be whole epochs."""

    def __init__(
        self, function: Callable[[int], Mapping[float, float]], steps_per_epoch: float
    ) -> None:
        self.segments = ()
        self.replay = False
        self.cumulative = False
        self._ends = ()
        self._function = function
        self.steps_per_epoch = steps_per_epoch

    def _mix(self, epoch: float) -> Mix:
        step = int(epoch * self.steps_per_epoch + _ROUNDING)
        mix = self._function(step)
        if not _is_distribution(mix):
            raise InputError(
                f"The schedule's function gave {mix!r} for epoch {int(epoch)}. "
                "Return {sigma: probability}, with probabilities that add up to 1."
            )
        check_sigmas(list(mix))
        return {sigma: share for sigma, share in mix.items() if share > 0}

    def __repr__(self) -> str:
        return f"Schedule.from_function({self._function!r})"


def mean_sigma(mix: Mix) -> float:
    """NaN for an epoch that had no image."""
    if not mix:
        return math.nan
    return sum(sigma * share for sigma, share in mix.items())


def changes_within(schedule: Schedule, epoch: int) -> bool:
    """Whether the mix may change strictly inside this epoch."""
    if isinstance(schedule, FunctionSchedule):
        return schedule.steps_per_epoch != 1
    return any(epoch + _ROUNDING < end < epoch + 1 - _ROUNDING for end in schedule._ends[:-1])


def first_sharp_epoch(schedule: Schedule) -> float:
    """When the deficit ends and the first unblurred images arrive; 0 if there is no such moment."""
    start: float = 0
    for length, sigma in schedule.segments:
        if sigma == 0:
            return start
        start += length
    return 0


def deficit_epochs(epochs: int, deficit: float) -> Fraction:
    """Exactly, so that 35% of 20 epochs is 7 and not just under."""
    check_whole("epochs", epochs)
    if not isinstance(deficit, Real) or not 1e-6 <= float(deficit) < 1:
        raise InputError(
            "deficit is a share of the run, between 0 and 1, such as 0.2. "
            f"It cannot be {deficit!r}."
        )
    share = Fraction(float(deficit)).limit_denominator(10**6)
    return int(epochs) * share


def halvings(sigma_max: float) -> list[int]:
    """`sigma_max`, half of it, and so on down to 1."""
    if not _is_power_of_two(sigma_max):
        raise InputError(
            f"sigma_max must be a power of two (1, 2, 4, 8, ...), not {sigma_max!r}. "
            "For other levels, list the (epochs, sigma) segments: "
            "Schedule([(10, 3), (20, 1.5), (120, 0)])."
        )
    check_sigmas(sigma_max)
    highest_power = int(math.log2(sigma_max))
    return [2**power for power in range(highest_power, -1, -1)]


def _doubling_lengths(epochs: int, blurred_epochs: Fraction, levels: int) -> list[float]:
    """The length of each blurred level, twice the one before, and then that of the sharp rest."""
    shares = [Fraction(2**level, 2**levels - 1) for level in range(levels)]
    whole = _apportion(math.floor(blurred_epochs), shares)
    if 0 not in whole:
        return [*whole, epochs - sum(whole)]
    fractional = [float(blurred_epochs * share) for share in shares]
    return [*fractional, float(epochs - blurred_epochs)]


def _apportion(total: int, shares: list[Fraction]) -> list[int]:
    """Split `total` into whole parts by the largest-remainder rule."""
    parts = [math.floor(total * share) for share in shares]
    remainders = [total * share % 1 for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda index: remainders[index], reverse=True)
    left_over = total - sum(parts)
    for index in by_remainder[:left_over]:
        parts[index] += 1
    return parts


def _checked_segments(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    advice = (
        "Give (epochs, sigma) pairs with epochs above 0, such as Schedule([(20, 2), (180, 0)])."
    )
    try:
        pairs = tuple((length, sigma) for length, sigma in segments)
    except (TypeError, ValueError):
        raise InputError(f"{segments!r} is not a list of segments. {advice}") from None
    if not pairs or not all(_is_length(length) for length, _ in pairs):
        raise InputError(f"The segments {list(pairs)} are no schedule. {advice}")
    check_sigmas([sigma for _, sigma in pairs])
    return pairs


def _is_length(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _is_power_of_two(value: object) -> bool:
    if not isinstance(value, Real) or not 1 <= float(value) < math.inf:
        return False
    return math.log2(value).is_integer()


def _is_distribution(mix: object) -> bool:
    if not isinstance(mix, Mapping):
        return False
    if not all(isinstance(share, Real) and float(share) >= 0 for share in mix.values()):
        return False
    return math.isclose(sum(mix.values()), 1, abs_tol=1e-6)


def _check_options(name: str, deficit: float | None, cumulative: bool) -> None:
    check_name("curriculum", name, NAMES)
    if deficit is not None and name not in WITH_DEFICIT:
        raise InputError(
            f"The curriculum {name} has no deficit to set. "
            f"Leave it out, or use {', '.join(WITH_DEFICIT)}."
        )
    if cumulative and name not in WITH_REPLAY:
        raise InputError(
            f"The curriculum {name} has no replay to weigh. Leave out cumulative replay."
        )


def _named_schedule(
    name: str, epochs: int, sigma_max: float, deficit: float, cumulative: bool
) -> Schedule:
    blurred_epochs = deficit_epochs(epochs, deficit)
    sigmas = halvings(sigma_max)
    strongest = sigmas[0]

    match name:
        case "vac":
            return Schedule.vac(epochs, sigma_max, deficit, cumulative=cumulative)
        case "linear":
            level_length = _int_or_float(blurred_epochs / len(sigmas))
            sharp_length = _int_or_float(epochs - blurred_epochs)
            blurred = [(level_length, sigma) for sigma in sigmas]
            return Schedule([*blurred, (sharp_length, 0)], cumulative=cumulative)
        case "inverse":
            published = Schedule.vac(epochs, sigma_max, deficit)
            lengths, falling = zip(*published.segments, strict=True)
            return Schedule(zip(lengths, reversed(falling), strict=True), cumulative=cumulative)
        case "unordered":
            published = Schedule.vac(epochs, sigma_max, deficit, cumulative=cumulative)
            overall = _overall_mix(published)
            return Schedule.from_function(lambda epoch: overall)
        case "steep":
            blurred_length = _int_or_float(blurred_epochs / 2)
            sharp_length = _int_or_float(epochs - blurred_epochs / 2)
            return Schedule([(blurred_length, strongest), (sharp_length, 0)], replay=False)
        case "continuous":
            return _exponential_decay(epochs, strongest)
        case "constant-100":
            return Schedule([(epochs, strongest)])
        case _:  # constant-20
            return Schedule.from_function(lambda epoch: {strongest: 0.2, 0: 0.8})


def _exponential_decay(epochs: int, sigma: float) -> Schedule:
    """The blurred share falls as in the paper's run, stretched to `epochs`."""

    def mix(paper_epoch: int) -> Mix:
        share = math.exp(-_CONTINUOUS_RATE * paper_epoch)
        return {sigma: share, 0: 1 - share}

    return FunctionSchedule(mix, steps_per_epoch=PAPER_EPOCHS / epochs)


def _overall_mix(schedule: Schedule) -> Mix:
    """Each sigma's share of all the images of a run."""
    epochs_at: Mix = defaultdict(float)
    elapsed = 0.0
    for length, _ in schedule.segments:
        for sigma, share in schedule.probabilities(elapsed).items():
            epochs_at[sigma] += share * length
        elapsed += length
    return {sigma: epochs / elapsed for sigma, epochs in epochs_at.items()}


def _int_or_float(length: Fraction) -> float:
    if length.denominator == 1:
        return int(length)
    return float(length)
