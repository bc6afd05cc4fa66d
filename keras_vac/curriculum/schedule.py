"""Which blur levels an epoch holds, and in what shares."""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from itertools import accumulate
from numbers import Real

from keras_vac.errors import InputError, check_whole
from keras_vac.images.blur import check_sigmas

Mix = dict[float, float]
Segment = tuple[float, float]

DEFICIT = Fraction(1, 5)
# Fractional lengths do not add up exactly in floating point: 0.2 + 0.4 > 0.6.
_ROUNDING = 1e-9


class Schedule:
    """A run of `(epochs, sigma)` segments. The last one goes on for as long as training does.

    With `replay`, an image in segment k takes the sigma of segment j <= k with probability n_j / (n_0 + ... + n_k),
    n being the lengths. Without it, every image takes the sigma of segment k.

    >>> Schedule.vac(epochs=200, sigma_max=2).segments
    ((13, 2), (27, 1), (160, 0))
    >>> Schedule([(13, 2), (27, 1), (160, 0)]).probabilities(epoch=20)
    {2: 0.325, 1: 0.675}
    """

    def __init__(self, segments: Iterable[Segment], replay: bool = True) -> None:
        self.segments = _checked_segments(segments)
        self.replay = replay
        self._ends = tuple(accumulate(length for length, _ in self.segments))

    @staticmethod
    def vac(epochs: int, sigma_max: float = 2) -> "Schedule":
        """The published schedule: for a fifth of the run, sigma halves from `sigma_max` to 1 as the lengths double.

        Lengths are whole epochs, unless that would leave a level with none. Then they are fractions of an epoch.
        """
        check_whole("epochs", epochs)
        sigmas = halvings(sigma_max)
        shares = [Fraction(2**level, 2 ** len(sigmas) - 1) for level in range(len(sigmas))]
        deficit = int(epochs) * DEFICIT
        whole = _apportion(math.floor(deficit), shares)
        lengths: list[float] = [*whole, int(epochs) - sum(whole)]
        if 0 in whole:
            lengths = [*(float(deficit * share) for share in shares), float(int(epochs) - deficit)]
        return Schedule(zip(lengths, [*sigmas, 0], strict=True))

    @staticmethod
    def from_function(mix: Callable[[int], Mapping[float, float]]) -> "Schedule":
        """A schedule whose `{sigma: probability}` is `mix(epoch)`, for whole epochs counted from 0."""
        return _FunctionSchedule(mix)

    def probabilities(self, epoch: float) -> Mix:
        """The share of images at each sigma, `epoch` epochs into the run. It may be fractional."""
        if not epoch >= 0:
            raise InputError(f"epoch counts from 0, so it cannot be {epoch!r}.")
        return self._mix(epoch)

    def _mix(self, epoch: float) -> Mix:
        current = sum(end <= epoch + _ROUNDING for end in self._ends[:-1])
        in_play = self.segments[0 if self.replay else current : current + 1]
        total = sum(length for length, _ in in_play)
        mix: Mix = {}
        for length, sigma in in_play:
            mix[sigma] = mix.get(sigma, 0) + length / total
        return mix

    def __repr__(self) -> str:
        return f"Schedule({list(self.segments)}, replay={self.replay})"


class _FunctionSchedule(Schedule):
    def __init__(self, function: Callable[[int], Mapping[float, float]]) -> None:
        if not callable(function):
            raise InputError("from_function takes a function, such as `lambda epoch: {2: 0.2, 0: 0.8}`.")
        self.segments, self.replay, self._ends, self._function = (), False, (), function

    def _mix(self, epoch: float) -> Mix:
        mix = self._function(int(epoch))
        is_mix = isinstance(mix, Mapping) and all(isinstance(share, Real) and share >= 0 for share in mix.values())
        if not is_mix or not math.isclose(sum(mix.values()), 1, abs_tol=1e-6):
            raise InputError(
                f"The schedule's function gave {mix!r} for epoch {int(epoch)}. "
                "Return {sigma: probability}, with probabilities that add up to 1."
            )
        check_sigmas(list(mix))
        return {sigma: share for sigma, share in mix.items() if share > 0}

    def __repr__(self) -> str:
        return f"Schedule.from_function({self._function!r})"


def changes_within(schedule: Schedule, epoch: int) -> bool:
    """Whether a segment ends strictly inside this epoch."""
    return any(epoch + _ROUNDING < end < epoch + 1 - _ROUNDING for end in schedule._ends[:-1])


def first_sharp_epoch(schedule: Schedule) -> float:
    """When the deficit ends and the first unblurred images arrive; 0 for a schedule that has no such moment."""
    starts = zip((0, *schedule._ends), schedule.segments, strict=False)
    return next((start for start, (_, sigma) in starts if sigma == 0), 0)


def halvings(sigma_max: float) -> list[int]:
    """`sigma_max`, half of it, and so on down to 1."""
    if not isinstance(sigma_max, Real) or not 1 <= float(sigma_max) < math.inf or math.log2(sigma_max) % 1:
        raise InputError(
            f"sigma_max must be a power of two (1, 2, 4, 8, ...), not {sigma_max!r}. "
            "For other levels, list the (epochs, sigma) segments: Schedule([(10, 3), (20, 1.5), (120, 0)])."
        )
    check_sigmas(sigma_max)
    return [2**power for power in range(int(math.log2(sigma_max)), -1, -1)]


def _apportion(total: int, shares: list[Fraction]) -> list[int]:
    """Split `total` into whole parts by the largest-remainder rule."""
    parts = [math.floor(total * share) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda index: total * shares[index] % 1, reverse=True)
    for index in by_remainder[: total - sum(parts)]:
        parts[index] += 1
    return parts


def _checked_segments(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    cure = "Give (epochs, sigma) pairs with epochs above 0, such as Schedule([(20, 2), (180, 0)])."
    try:
        pairs = tuple((length, sigma) for length, sigma in segments)
    except (TypeError, ValueError):
        raise InputError(f"{segments!r} is not a list of segments. {cure}") from None
    if not pairs or not all(isinstance(length, Real) and 0 < float(length) < math.inf for length, _ in pairs):
        raise InputError(f"The segments {list(pairs)} are no schedule. {cure}")
    check_sigmas([sigma for _, sigma in pairs])
    return pairs
