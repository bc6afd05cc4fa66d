"""A field picture's look, which a training picture can borrow: colour, tone, blur, noise, JPEG."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, stats

from keras_vac._utils.progress import progress
from keras_vac._utils.types import Picture, TrainedOn
from keras_vac.augment import Damage
from keras_vac.augment.damage_operations.camera import saved_as_jpeg
from keras_vac.data.quality import blockiness
from keras_vac.data.split import Split
from keras_vac.images.framing import Framing, Size

_MOST_LOOKS = 500
_TRAINING_PICTURES = 300
_BORROWED_SHARE = 0.7  # Of the damaged pictures. The rest get the usual operations.

_TONE_SIZE = (24, 24)  # So small that noise and blur change the tone little.
_QUANTILES = np.linspace(0, 1, 9)
_LEVELS = np.arange(256)
_MOST_STRETCH = 1.5  # More would blacken a pale subject.
_CURVE_SMOOTHING = 48  # Levels.
_MOST_CURVE = 0.5  # A whole match of histograms would bring the other picture's subject along.

# The spectrum is measured on a grid, at these shares of the highest frequency along each axis.
_GRID = np.array([0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1])
_BAND = np.maximum.outer(_GRID, _GRID)
_SHOWS_BLUR = _BAND >= 1 / 8  # Lower frequencies show the subject.
_SHOWS_NOISE = _BAND >= 1 / 4
_COLOURED_NOISE = 0.5
_TINY = 1e-9

_JPEG_QUALITIES = (40, 25, 15, 8)
_JPEG_PICTURES = 16
_LEAST_ADDED_BLOCKINESS = 0.1


@dataclass(frozen=True)
class _Tone:
    means: np.ndarray
    deviation: float
    quantiles: np.ndarray

    @classmethod
    def of(cls, picture: Picture) -> "_Tone":
        small = cv2.resize(picture.astype(np.float32), _TONE_SIZE, interpolation=cv2.INTER_AREA)
        pixels = small.reshape(-1, picture.shape[2])
        deviation = float(np.sqrt(pixels.var(axis=0).mean()))
        quantiles = np.quantile(pixels, _QUANTILES, axis=0)
        return cls(pixels.mean(axis=0), max(deviation, 1.0), quantiles)


@dataclass(frozen=True)
class Look:
    """How a field picture differs from a typical training picture.

    Attributes:
        size: At which it was measured. It can be lent at any.
        gains: On the grid of frequencies, how much of a picture's detail is left.
        noise: On that grid, the amplitude that it has to spare.
    """

    size: Size
    tone: _Tone
    gains: np.ndarray
    noise: np.ndarray
    jpeg_quality: int | None

    def lent_to(self, picture: Picture, random: Generator) -> Picture:
        toned = self._toned(picture, curve=_MOST_CURVE * random.random())
        pixels = self._with_spectrum(toned, random)
        result = np.rint(pixels).clip(0, 255).astype(np.uint8)
        if self.jpeg_quality is None:
            return result
        return saved_as_jpeg(result, self.jpeg_quality)

    def _toned(self, picture: Picture, curve: float) -> np.ndarray:
        """With its means and deviation, and `curve` of the way to its histograms."""
        own = _Tone.of(picture)
        scale = min(self.tone.deviation / own.deviation, _MOST_STRETCH)
        channels = []
        for channel in range(picture.shape[2]):
            straight = self.tone.means[channel] + scale * (_LEVELS - own.means[channel])
            matched = np.interp(_LEVELS, own.quantiles[:, channel], self.tone.quantiles[:, channel])
            # A saturated picture has equal quantiles, and so a jump that would speckle it.
            matched = ndimage.uniform_filter1d(matched, _CURVE_SMOOTHING, mode="nearest")
            table = (straight + curve * (matched - straight)).astype(np.float32)
            channels.append(table[picture[..., channel]])
        return np.stack(channels, axis=-1)

    def _with_spectrum(self, pixels: np.ndarray, random: Generator) -> np.ndarray:
        height, width, channels = pixels.shape
        rows = _grid_weights(height, self.size[0])
        columns = _grid_weights(width, self.size[1])
        gains = rows @ self.gains @ columns.T
        amplitudes = rows @ self.noise @ columns.T
        amplitudes[self.size[0] :] = 0  # Nothing is known of finer noise.
        amplitudes[:, self.size[1] :] = 0

        grey = random.standard_normal((height, width, 1), np.float32)
        coloured = random.standard_normal((height, width, channels), np.float32)
        noise = amplitudes[..., None] * (grey + _COLOURED_NOISE * coloured)
        spectrum = fft.dctn(pixels, axes=(0, 1), norm="forward")
        changed = (gains[..., None] * spectrum + noise).astype(np.float32)
        return fft.idctn(changed, axes=(0, 1), norm="forward")


@dataclass(frozen=True, eq=False)
class FieldDamage(Damage):
    """`Damage` in which most of the damaged pictures borrow one of `looks`."""

    looks: Sequence[Look] = field(kw_only=True)

    def record(self) -> TrainedOn:
        usual = super().record()
        return {"damage": ["field_looks", *usual["damage"]], "overlap": usual["overlap"]}

    def borrowed(self, image: Picture, random: Generator) -> Picture:
        look = self.looks[int(random.integers(len(self.looks)))]
        return look.lent_to(image, random)

    def _damaged(self, image: Picture, strength: float, random: Generator) -> Picture:
        if random.random() < _BORROWED_SHARE:
            return self.borrowed(image, random)
        return super()._damaged(image, strength, random)


@dataclass(frozen=True)
class _Measures:
    """Of some pictures, each in a row."""

    tones: list[_Tone]
    log_powers: np.ndarray
    log_blockiness: np.ndarray

    @classmethod
    def of(cls, pictures: Split, framing: Framing, label: str) -> "_Measures":
        tones = []
        powers = []
        blockiness_of_each = []
        with progress(label, len(pictures)) as advance:
            for index in range(len(pictures)):
                picture = framing(pictures.picture(index))
                tones.append(_Tone.of(picture))
                powers.append(_power(picture) / tones[-1].deviation ** 2)
                blockiness_of_each.append(blockiness(picture))
                advance(1)
        return cls(tones, np.log(powers), np.log(blockiness_of_each))


def looks_of(field_pictures: Split, training: Split, framing: Framing) -> list[Look]:
    """As a model with that input sees them."""
    chosen = np.random.default_rng(0).permutation(len(field_pictures))[:_MOST_LOOKS]
    sample = training.limited(_TRAINING_PICTURES, seed=0)
    bad = _Measures.of(field_pictures.take(chosen), framing, "Measuring field pictures")
    good = _Measures.of(sample, framing, "Measuring training pictures")

    gains, amplitudes = _gains_and_noise(bad, good)
    qualities = _jpeg_qualities(_excess(bad.log_blockiness, good.log_blockiness), sample, framing)

    looks = []
    for number, tone in enumerate(bad.tones):
        noise = tone.deviation * amplitudes[number]
        looks.append(Look(framing.size, tone, gains[number], noise, qualities[number]))
    return looks


def _gains_and_noise(bad: _Measures, good: _Measures) -> tuple[np.ndarray, np.ndarray]:
    """Power that a picture lacks is blur. What it has to spare is noise, at a deviation of 1."""
    log_ratios = _excess(bad.log_powers, good.log_powers)
    smoothed = ndimage.uniform_filter(log_ratios, (1, 3, 3), mode="nearest")
    ratios = np.exp(smoothed)
    kept_shares = np.where(_SHOWS_BLUR, np.minimum(ratios, 1), 1)
    spare_shares = np.where(_SHOWS_NOISE, np.maximum(ratios - 1, 0), 0)
    typical_power = np.exp(np.median(good.log_powers, axis=0))
    return np.sqrt(kept_shares), np.sqrt(spare_shares * typical_power)


def _excess(field_values: np.ndarray, training_values: np.ndarray) -> np.ndarray:
    """Each field picture's value, less that of the training picture with the same rank.

    A busy subject is then not taken for noise, nor a plain one for blur.
    """
    ranks = stats.rankdata(field_values, "ordinal", axis=0)
    places = ((ranks - 0.5) / len(field_values) * len(training_values)).astype(int)
    return field_values - np.take_along_axis(np.sort(training_values, axis=0), places, axis=0)


def _power(picture: Picture) -> np.ndarray:
    """On the grid of frequencies."""
    height, width = picture.shape[:2]
    grey = picture.mean(axis=2, dtype=np.float32)
    power = fft.dctn(grey - grey.mean(), norm="forward") ** 2
    rows = _grid_weights(height, height)
    columns = _grid_weights(width, width)
    totals = rows.T @ power @ columns
    weights = np.outer(rows.sum(axis=0), columns.sum(axis=0))
    return totals / (weights + _TINY) + _TINY


@lru_cache(maxsize=8)
def _grid_weights(length: int, measured_length: int) -> np.ndarray:
    """(frequencies, grid points): linear interpolation along one axis."""
    points = _GRID * (measured_length - 1)
    frequencies = np.arange(length)
    weights = [np.interp(frequencies, points, unit) for unit in np.eye(len(points))]
    return np.column_stack(weights)


def _jpeg_qualities(excess: np.ndarray, training: Split, framing: Framing) -> list[int | None]:
    """For each excess of log blockiness, the lowest quality that adds no more, if any."""
    sample = training.limited(_JPEG_PICTURES, seed=0)
    pictures = [framing(sample.picture(index)) for index in range(len(sample))]
    qualities: list[int | None] = [None] * len(excess)
    for quality in _JPEG_QUALITIES:
        rises = [blockiness(saved_as_jpeg(one, quality)) / blockiness(one) for one in pictures]
        added = max(np.log(np.median(rises)), _LEAST_ADDED_BLOCKINESS)
        for number in np.flatnonzero(excess >= added):
            qualities[number] = quality
    return qualities
