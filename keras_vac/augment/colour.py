"""Colour jitter."""

import numpy as np

from keras_vac.corruptions.sweeps import brightness, contrast, saturation


def jittered(images: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """Scale each image's brightness, contrast and saturation by factors within 1 ± strength, in a random order."""
    adjustments = brightness, contrast, saturation
    results = []
    for image in images[:, None]:
        for which in random.permutation(len(adjustments)):
            image = adjustments[which](image, random.uniform(max(1 - strength, 0), 1 + strength))
        results.append(image)
    return np.concatenate(results)
