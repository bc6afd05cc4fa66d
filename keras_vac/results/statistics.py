"""95% intervals, in percent, and the counts for each image that let two models be paired."""

import base64
import math
import zlib
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Z = NormalDist().inv_cdf(0.975)
MOST_IMAGES = 50_000_000  # Bounds the memory that a damaged file can claim.

# The group of each image, or None where the images are independent.
Groups = np.ndarray | None


def design_effect(values: np.ndarray, groups: Groups) -> float:
    """How many images of a group are worth one that is independent (Kish, 1965).

    Where the values hardly vary they cannot show it, so two imaginary mistakes count as if a whole
    group shared each.
    """
    if groups is None or not len(values):
        return 1.0
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    worst_effect = np.sum(sizes**2) / len(values)
    deviations = values - values.mean()
    group_deviations = np.bincount(group_indices, weights=deviations)
    grouped_squares = np.sum(group_deviations**2) * len(sizes) / max(len(sizes) - 1, 1)
    independent_squares = np.sum(deviations**2)
    effect = (grouped_squares + 2 * worst_effect) / (independent_squares + 2)
    return float(np.clip(effect, 1, len(values)))


def error_interval(wrong: np.ndarray, groups: Groups = None) -> list[float]:
    """The interval for the share of images that are `wrong`."""
    effect = design_effect(wrong, groups)
    return wilson_interval(int(wrong.sum()) / effect, len(wrong) / effect)


def wilson_interval(wrong: float, total: float) -> list[float]:
    """Wilson's score interval for `wrong` out of `total`."""
    # `scipy.stats.binomtest` takes only whole counts, and a design effect leaves fractions.
    if not 0 <= wrong <= total:
        raise ValueError(f"Cannot have {wrong} wrong out of {total}.")
    centre = (wrong + Z**2 / 2) / (total + Z**2)
    variance = wrong * (total - wrong) / max(total, 1)
    half_width = Z * math.sqrt(variance + Z**2 / 4) / (total + Z**2)
    low = 100 * float(centre - half_width)
    high = 100 * float(centre + half_width)
    # Set the ends exactly, or rounding could leave an error of 0 or 100 outside its own interval.
    if wrong == 0:
        low = 0.0
    if wrong == total:
        high = 100.0
    return [low, high]


def mean_interval(values: ArrayLike, groups: Groups = None) -> list[float]:
    """The interval for the mean of one value from 0 to 1 for each image.

    Two imaginary images, one at 0 and one at 1, join the real ones. They vanish among hundreds, and
    keep the interval wide when there are only a few images or all of them agree.
    """
    return _padded_interval(np.asarray(values, np.float64), [0, 1], groups)


def ratio_interval(mistakes: np.ndarray, cells: np.ndarray, groups: Groups = None) -> list[float]:
    """The interval for all mistakes over all cells, where images have unequal numbers of cells."""
    ratio = mistakes.sum() / cells.sum()
    linearised = ratio + (mistakes - ratio * cells) / cells.mean()
    return mean_interval(linearised, groups)


def balanced_interval(mistakes: np.ndarray, sizes: np.ndarray) -> list[float]:
    """The interval for the mean of the classes' errors, after Price and Bonett (2004).

    Two imaginary mistakes and two right answers are shared among the classes, by their weight in
    the variance.
    """
    padding = 2 / sizes / (1 / sizes).sum()
    padded_sizes = sizes + 2 * padding
    padded_errors = (mistakes + padding) / padded_sizes
    variances = padded_errors * (1 - padded_errors) / (padded_sizes - 1).clip(1)
    half_width = Z * math.sqrt(variances.sum()) / len(sizes)

    observed = np.mean(mistakes / sizes)
    low = min(padded_errors.mean() - half_width, observed)
    high = max(padded_errors.mean() + half_width, observed)
    return (100 * np.clip([low, high], 0, 1)).tolist()


def paired_interval(first: ArrayLike, second: ArrayLike, groups: Groups = None) -> list[float]:
    """The interval for the mean of `first - second`.

    They are two models' values from 0 to 1, on the same images. The two imaginary images are spread
    evenly over both right, both wrong, and either one wrong. For values of 0 or 1 this is Agresti
    and Min's interval.
    """
    differences = np.subtract(first, second, dtype=np.float64)
    return _padded_interval(differences, [-1, 0, 0, 1], groups)


def _padded_interval(values: np.ndarray, padding: list[int], groups: Groups) -> list[float]:
    """The normal interval for a mean, with `padding` added at the total weight of two images."""
    value_weights = np.full(values.size, 1 / design_effect(values, groups))
    padding_weights = np.full(len(padding), 2 / len(padding))
    weights = np.append(value_weights, padding_weights)
    padded = np.append(values, padding)

    mean = np.average(padded, weights=weights)
    variance = np.average((padded - mean) ** 2, weights=weights)
    half_width = Z * math.sqrt(variance / weights.sum())
    ends = np.clip([mean - half_width, mean + half_width], min(padding), max(padding))
    return (100 * ends).tolist()


def is_near_chance(wrong: np.ndarray, labels: np.ndarray) -> bool:
    """Judge by the mean of the classes' accuracies, which a constant answer cannot raise."""
    sizes = np.bincount(labels)
    correct = np.bincount(labels, weights=~wrong)
    present = sizes > 0
    accuracy = np.mean(correct[present] / sizes[present])

    chance = 1 / max(present.sum(), 2)
    standard_error = math.sqrt(chance * (1 - chance) / len(labels))
    margin = max(2 * standard_error, 0.05)
    halfway_to_perfect = (1 + chance) / 2
    return bool(accuracy <= min(chance + margin, halfway_to_perfect))


def brier_scores(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, the squared distance from its one-hot label."""
    of_label = probabilities[np.arange(len(labels)), labels]
    return (probabilities**2).sum(axis=1) - 2 * of_label + 1


def sign_test(first: np.ndarray, second: np.ndarray) -> float:
    """The chance that, of two equal models, the first makes at least this many more mistakes.

    `first` and `second` say which of the same images each model got wrong.
    """
    only_first = int(np.sum(first & ~second))
    only_second = int(np.sum(second & ~first))
    return float(special.bdtrc(only_first - 1, only_first + only_second, 0.5))


def pack_counts(counts: np.ndarray) -> str:
    """Whole numbers from 0 to 255, as base64 of zlib of their bytes."""
    counts = np.asarray(counts)
    fits_a_byte = (counts >= 0) & (counts <= 255) & (counts % 1 == 0)
    if counts.ndim != 1 or not np.all(fits_a_byte):
        raise ValueError("Counts must be a row of whole numbers from 0 to 255.")
    compressed = zlib.compress(counts.astype(np.uint8).tobytes())
    return base64.b64encode(compressed).decode("ascii")


def unpack_counts(packed: str) -> np.ndarray:
    """The uint8 counts that `pack_counts` was given. Other text raises ValueError."""
    decompressor = zlib.decompressobj()
    try:
        compressed = base64.b64decode(packed, validate=True)
        raw = decompressor.decompress(compressed, MOST_IMAGES)
    except (ValueError, zlib.error) as error:
        raise ValueError("These are not packed counts.") from error
    if not decompressor.eof:
        raise ValueError(f"The packed counts are cut short, or number more than {MOST_IMAGES:,}.")
    return np.frombuffer(raw, np.uint8).copy()


def pack_numbers(numbers: np.ndarray) -> str:
    """Whole numbers of up to four bytes, the lowest byte first, packed as counts are."""
    return pack_counts(numbers.astype("<u4").view(np.uint8))


def unpack_numbers(packed: str) -> np.ndarray:
    return unpack_counts(packed).view("<u4")
