"""The usual ways of scaling pixels for a model, and which of them a model's own layers point to."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_vac._utils.types import Images
from keras_vac.formats.keras_model import preprocess_of
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing
from keras_vac.models.inspection import all_layers, run_until, to_numpy

_NORMS = (keras.layers.BatchNormalization, keras.layers.Normalization)
_PROBES = 8
_PHOTOGRAPH_MEAN = 116
_PHOTOGRAPH_DEVIATION = 66
# Pixels that a network's first weights expect lie within a few units of 0.
_LEAST_SCALED = 0.1
_MOST_SCALED = 20
# A norm's statistics speak for a scaling that is this near to them, and nearer than any other by
# this much.
_MOST_DISTANCE = 1.0
_LEAST_LEAD = 0.35


@dataclass(frozen=True)
class Scaling:
    """`family` names the module of `keras.applications` whose `preprocess_input` follows."""

    name: str
    value_range: tuple[float, float] = (0, 255)
    family: str | None = None

    @property
    def flag(self) -> str:
        if self.family:
            return f"--preprocess={self.family}"
        black, white = self.value_range
        return f"--value_range={black:g},{white:g}"

    def applied_to(self, opened: OpenModel) -> OpenModel:
        preprocess = preprocess_of(self.family) if self.family else None
        classifier = replace(opened.classifier, value_range=self.value_range, preprocess=preprocess)
        return replace(opened, classifier=classifier)


UNSCALED = Scaling("0-255")
# The commonest first.
SCALINGS = (
    UNSCALED,
    Scaling("0-1", (0, 1)),
    Scaling("-1 to 1", (-1, 1)),
    Scaling("ImageNet's mean and deviation", family="densenet"),
    Scaling("Caffe's BGR", family="resnet"),
)


def scalings_for(framing: Framing) -> list[Scaling]:
    """ImageNet's and Caffe's are defined for colour alone."""
    if framing.channels == 3:
        return list(SCALINGS)
    return [scaling for scaling in SCALINGS if not scaling.family]


def scaling_in_layers(opened: OpenModel, framing: Framing) -> Scaling | None:
    """From a rescaling before the first weights, or from the first norm's stored statistics.

    None if neither tells.
    """
    model = opened.model.keras_model
    if model is None:
        return None
    probes = like_photographs(framing)
    inputs = {}
    for scaling in scalings_for(framing):
        inputs[scaling] = scaling.applied_to(opened).prepare(probes.copy())
    return _by_rescaling(model, inputs) or _by_statistics(model, inputs)


def _by_rescaling(model: keras.Model, inputs: dict[Scaling, np.ndarray]) -> Scaling | None:
    """The first scaling that the model itself rescales to what weights expect."""
    leaves = [layer for layer in all_layers(model) if len(all_layers(layer)) == 1]
    weighted = [layer for layer in leaves if layer.weights]
    for scaling, images in inputs.items():
        # Resizing and pooling leave a flat picture's value as it is. Only a rescaling changes it.
        flat = np.full_like(images[:1], 0.8 * images.max())
        layer, reached = run_until(model, weighted, np.concatenate([flat, images]))
        if layer is None or not keras.ops.is_tensor(reached):
            return None
        values = np.abs(to_numpy(reached))
        is_rescaled = not np.isclose(values[0].max(), flat.max(), rtol=0.01)
        if is_rescaled and _LEAST_SCALED < values.max() < _MOST_SCALED:
            return scaling
    return None


def _by_statistics(model: keras.Model, inputs: dict[Scaling, np.ndarray]) -> Scaling | None:
    distances = {}
    for scaling, images in inputs.items():
        distance = distance_from_first_norm(model, images)
        if distance is None:
            return None
        distances[scaling] = distance
    nearest, second, *_ = sorted(distances, key=lambda scaling: distances[scaling])
    lead = distances[second] - distances[nearest]
    if distances[nearest] < _MOST_DISTANCE and lead > _LEAST_LEAD:
        return nearest
    return None


def distance_from_first_norm(model: keras.Model, images: np.ndarray) -> float | None:
    """How unlike the model's training pictures these prepared ones are, by its first norm.

    It is the gap between their means and the stored ones, in deviations, plus the logarithm of the
    deviations' ratio; None if no statistics are stored.
    """
    norms = [layer for layer in all_layers(model) if isinstance(layer, _NORMS)]
    norm, reached = run_until(model, norms, images)
    if norm is None:
        return None
    stored_means, stored_variances = _stored_statistics(norm)
    is_untrained = not stored_means.any() and (stored_variances == 1).all()
    if is_untrained or len(stored_means) not in (1, reached.shape[-1]):
        return None

    values = to_numpy(reached).reshape(-1, len(stored_means))
    variance = values.var(axis=0).sum() + 1e-12
    stored_variance = stored_variances.sum()
    squared_gap = np.sum((values.mean(axis=0) - stored_means) ** 2)
    gap_in_deviations = np.sqrt(squared_gap / np.mean([variance, stored_variance]))
    log_deviation_ratio = np.log(variance / stored_variance) / 2
    return float(gap_in_deviations + abs(log_deviation_ratio))


def _stored_statistics(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each channel."""
    if isinstance(norm, keras.layers.BatchNormalization):
        return to_numpy(norm.moving_mean).ravel(), to_numpy(norm.moving_variance).ravel()
    return to_numpy(norm.mean).ravel(), to_numpy(norm.variance).ravel()


def like_photographs(framing: Framing) -> Images:
    """Noise with the spectrum, the mean and the deviation of ordinary photographs."""
    random = np.random.default_rng(0)
    height, width = framing.size
    grey = random.normal(size=(_PROBES, height, width, 1))
    colour = random.normal(size=(_PROBES, height, width, framing.channels))
    white_noise = grey + 0.35 * colour

    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    lowest_frequency = 0.7 / min(height, width)
    amplitudes = np.maximum(frequencies, lowest_frequency) ** -1.3
    spectrum = np.fft.fft2(white_noise, axes=(1, 2)) * amplitudes[..., None]
    pink_noise = np.fft.ifft2(spectrum, axes=(1, 2)).real

    centred = pink_noise - pink_noise.mean()
    pixels = _PHOTOGRAPH_MEAN + _PHOTOGRAPH_DEVIATION * centred / pink_noise.std()
    return np.clip(pixels, 0, 255).astype(np.float32)
