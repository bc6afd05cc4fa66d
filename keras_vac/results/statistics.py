"""95% intervals, in percent, and the counts for each image that let two models be paired."""

import base64
import math
import zlib
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Z = NormalDist().inv_cdf(0.975)


Groups = np.ndarray | None


def design_effect(values: np.ndarray, groups: Groups) -> float:
    """How many images of a group are worth one that is independent (Kish, 1965).

    Where the values hardly vary they cannot show it, so two imaginary mistakes count as if a whole group shared each.
    """
    if groups is None or not len(values):
        return 1.0
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    worst = np.sum(sizes**2) / len(values)
    deviations = values - values.mean()
    between = np.sum(np.bincount(members, deviations) ** 2) * len(sizes) / max(len(sizes) - 1, 1)
    return float(np.clip((between + 2 * worst) / (np.sum(deviations**2) + 2), 1, len(values)))


def error_interval(wrong: np.ndarray, groups: Groups = None) -> list[float]:
    """For the share of images that are `wrong`."""
    effect = design_effect(wrong, groups)
    return wilson_interval(int(wrong.sum()) / effect, len(wrong) / effect)


def wilson_interval(wrong: float, total: float) -> list[float]:
    """Wilson's score interval for `wrong` out of `total`."""
    if not 0 <= wrong <= total:
        raise ValueError(f"Cannot have {wrong} wrong out of {total}.")
    centre = (wrong + Z**2 / 2) / (total + Z**2)
    reach = Z * math.sqrt(wrong * (total - wrong) / max(total, 1) + Z**2 / 4) / (total + Z**2)
    # Set the ends exactly, or rounding could leave an error of 0 or 100 outside its own interval.
    low = 0.0 if wrong == 0 else 100 * float(centre - reach)
    high = 100.0 if wrong == total else 100 * float(centre + reach)
    return [low, high]


def mean_interval(values: ArrayLike, groups: Groups = None) -> list[float]:
    """The interval for the mean of one value from 0 to 1 for each image.

    Two imaginary images, one at 0 and one at 1, join the real ones. They vanish among hundreds, and keep the interval
    wide when there are only a few images or all of them agree.
    """
    return _padded_interval(np.asarray(values, np.float64), [0, 1], groups)


def ratio_interval(mistakes: np.ndarray, cells: np.ndarray, groups: Groups = None) -> list[float]:
    """The interval for all mistakes over all cells, where images have unequal numbers of cells. It is linearised."""
    ratio = mistakes.sum() / cells.sum()
    return mean_interval(ratio + (mistakes - ratio * cells) / cells.mean(), groups)


def balanced_interval(mistakes: np.ndarray, sizes: np.ndarray) -> list[float]:
    """The interval for the mean of the classes' errors, after Price and Bonett (2004).

    Two imaginary mistakes and two right answers are shared among the classes, by their weight in the variance.
    """
    padding = 2 / sizes / (1 / sizes).sum()
    errors = (mistakes + padding) / (sizes + 2 * padding)
    reach = (
        Z
        * math.sqrt((errors * (1 - errors) / (sizes + 2 * padding - 1).clip(1)).sum())
        / len(sizes)
    )
    plain = np.mean(mistakes / sizes)
    return (
        100 * np.clip([min(errors.mean() - reach, plain), max(errors.mean() + reach, plain)], 0, 1)
    ).tolist()


def paired_interval(first: ArrayLike, second: ArrayLike, groups: Groups = None) -> list[float]:
    """The interval for the mean of `first - second`: two models' values from 0 to 1, on the same images.

    The two imaginary images are spread evenly over both right, both wrong, and either one wrong. For values of 0 or 1
    this is Agresti and Min's interval.
    """
    return _padded_interval(np.subtract(first, second, dtype=np.float64), [-1, 0, 0, 1], groups)


def is_near_chance(wrong: np.ndarray, labels: np.ndarray) -> bool:
    """By the mean of the classes' accuracies, which a constant answer cannot raise."""
    sizes = np.bincount(labels)
    present = sizes > 0
    accuracy = np.mean(np.bincount(labels, ~wrong)[present] / sizes[present])
    chance = 1 / max(present.sum(), 2)
    margin = max(2 * math.sqrt(chance * (1 - chance) / len(labels)), 0.05)
    return bool(accuracy <= min(chance + margin, (1 + chance) / 2))


def brier_scores(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, the squared distance from its one-hot label."""
    return (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(labels)), labels] + 1


def sign_test(first: np.ndarray, second: np.ndarray) -> float:
    """The chance that of two equal models the first has this many more mistakes on the same images, or still more."""
    only_first = int(np.sum(first & ~second))
    only_second = int(np.sum(second & ~first))
    return float(special.bdtrc(only_first - 1, only_first + only_second, 0.5))


def _padded_interval(values: np.ndarray, padding: list[int], groups: Groups) -> list[float]:
    """The normal interval for a mean, after adding `padding` with the total weight of two images."""
    padded = np.append(values, padding)
    weights = np.append(
        np.full(values.size, 1 / design_effect(values, groups)),
        np.full(len(padding), 2 / len(padding)),
    )
    mean = np.average(padded, weights=weights)
    reach = Z * math.sqrt(np.average((padded - mean) ** 2, weights=weights) / weights.sum())
    return (100 * np.clip([mean - reach, mean + reach], min(padding), max(padding))).tolist()


MOST_IMAGES = 50_000_000  # Bounds the memory that a damaged file can claim.


def pack_counts(counts: np.ndarray) -> str:
    """Whole numbers from 0 to 255, as base64 of zlib of their bytes."""
    counts = np.asarray(counts)
    if counts.ndim != 1 or not np.all((counts >= 0) & (counts <= 255) & (counts % 1 == 0)):
        raise ValueError("Counts must be a row of whole numbers from 0 to 255.")
    return base64.b64encode(zlib.compress(counts.astype(np.uint8).tobytes())).decode("ascii")


def pack_numbers(numbers: np.ndarray) -> str:
    """Whole numbers of up to four bytes, the lowest byte first, packed likewise."""
    return pack_counts(numbers.astype("<u4").view(np.uint8))


def unpack_numbers(packed: str) -> np.ndarray:
    return unpack_counts(packed).view("<u4")


def unpack_counts(packed: str) -> np.ndarray:
    """The uint8 counts that `pack_counts` was given. Other text raises ValueError."""
    inflater = zlib.decompressobj()
    try:
        raw = inflater.decompress(base64.b64decode(packed, validate=True), MOST_IMAGES)
    except (ValueError, zlib.error) as error:
        raise ValueError("These are not packed counts.") from error
    if not inflater.eof:
        raise ValueError(f"The packed counts are cut short, or number more than {MOST_IMAGES:,}.")
    return np.frombuffer(raw, np.uint8).copy()
