"""The usual ways of scaling pixels for a model, and which of them a model's own layers point to."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_vac.formats.classifier import Classifier
from keras_vac.formats.keras_model import preprocess_of
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing
from keras_vac.models.inspection import all_layers, run_until, to_numpy

_NORMS = (keras.layers.BatchNormalization, keras.layers.Normalization)
_PROBES = 8
# Pixels that a network's first weights expect lie within a few units of 0.
_LEAST_SCALED, _MOST_SCALED = 0.1, 20
# A norm's statistics speak for a scaling that is this near to them, and nearer than any other by this much.
_NEAR, _LEAD = 1.0, 0.35


@dataclass(frozen=True)
class Scaling:
    """`family` names a module of `keras.applications`, whose `preprocess_input` follows the range."""

    name: str
    value_range: tuple[float, float] = (0, 255)
    family: str | None = None

    @property
    def flag(self) -> str:
        if self.family:
            return f"--preprocess={self.family}"
        return "--value_range={:g},{:g}".format(*self.value_range)

    def applied_to(self, opened: OpenModel) -> OpenModel:
        preprocess = preprocess_of(self.family) if self.family else None
        classifier: Classifier = replace(
            opened.classifier, value_range=self.value_range, preprocess=preprocess
        )
        return replace(opened, classifier=classifier)


SCALINGS = (
    Scaling("0-255"),
    Scaling("0-1", (0, 1)),
    Scaling("-1 to 1", (-1, 1)),
    Scaling("ImageNet's mean and deviation", family="densenet"),
    Scaling("Caffe's BGR", family="resnet"),
)


def scalings_for(framing: Framing) -> list[Scaling]:
    """ImageNet's and Caffe's are defined for colour alone."""
    return [scaling for scaling in SCALINGS if framing.channels == 3 or not scaling.family]


def scaling_in_layers(opened: OpenModel, framing: Framing) -> Scaling | None:
    """From a rescaling before the first weights, or from the first norm's stored statistics. None if neither tells."""
    model = opened.model.keras_model
    if model is None:
        return None
    probes = _like_photographs(framing)
    inputs = {
        scaling: scaling.applied_to(opened).prepare(probes.copy())
        for scaling in scalings_for(framing)
    }
    return _by_rescaling(model, inputs) or _by_statistics(model, inputs)


def _by_rescaling(model: keras.Model, inputs: dict[Scaling, np.ndarray]) -> Scaling | None:
    stops = [layer for layer in all_layers(model) if layer.weights and len(all_layers(layer)) == 1]
    for scaling, images in inputs.items():
        # Resizing and pooling leave a flat picture's value as it is, and only a rescaling changes it.
        flat = np.full_like(images[:1], 0.8 * images.max())
        layer, reached = run_until(model, stops, np.concatenate([flat, images]))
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
    nearest, second, *_ = sorted(distances, key=distances.__getitem__)
    is_clear = distances[nearest] < _NEAR and distances[second] - distances[nearest] > _LEAD
    return nearest if is_clear else None


def distance_from_first_norm(model: keras.Model, images: np.ndarray) -> float | None:
    """How unlike the model's training pictures these prepared ones are, by the statistics that its first norm stored.

    It is the gap in the means, in deviations, plus the logarithm of the deviations' ratio; None if none are stored.
    """
    norm, reached = run_until(
        model, [layer for layer in all_layers(model) if isinstance(layer, _NORMS)], images
    )
    if norm is None:
        return None
    is_batch_norm = isinstance(norm, keras.layers.BatchNormalization)
    stored_mean = to_numpy(norm.moving_mean if is_batch_norm else norm.mean).ravel()
    stored_variance = to_numpy(norm.moving_variance if is_batch_norm else norm.variance).ravel()
    is_untrained = not stored_mean.any() and (stored_variance == 1).all()
    if is_untrained or len(stored_mean) not in (1, reached.shape[-1]):
        return None
    values = to_numpy(reached).reshape(-1, len(stored_mean))
    variance = values.var(axis=0).sum() + 1e-12
    shift = np.sum((values.mean(axis=0) - stored_mean) ** 2) / np.mean(
        [variance, stored_variance.sum()]
    )
    return float(np.sqrt(shift) + abs(np.log(variance / stored_variance.sum())) / 2)


def _like_photographs(framing: Framing) -> np.ndarray:
    """Noise with the spectrum, the mean and the deviation of ordinary photographs."""
    random = np.random.default_rng(0)
    height, width = framing.size
    grey = random.normal(size=(_PROBES, height, width, 1))
    white = grey + 0.35 * random.normal(size=(_PROBES, height, width, framing.channels))
    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    amplitudes = np.maximum(frequencies, 0.7 / min(height, width)) ** -1.3
    pink = np.fft.ifft2(np.fft.fft2(white, axes=(1, 2)) * amplitudes[..., None], axes=(1, 2)).real
    return np.clip(116 + 66 * (pink - pink.mean()) / pink.std(), 0, 255).astype(np.float32)
