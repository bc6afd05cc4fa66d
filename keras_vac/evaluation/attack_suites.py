"""The `fgsm` and `pgd` suites: how many of the images that a model gets right an attack can flip."""

from typing import Any

import numpy as np

from keras_vac.data.split import Split
from keras_vac.evaluation.attacker import PGD_STEPS, Attacker
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.tally import Tally
from keras_vac.progress import progress
from keras_vac.report import wilson_interval

EPSILONS = (2, 8)


def attack_block(
    suite: str, attacker: Attacker, predictor: Predictor, tally: Tally, split: Split, seed: int
) -> dict[str, Any]:
    targets = tally.classes.targets
    right = np.flatnonzero(tally.clean_predictions == targets)
    flipped = dict.fromkeys(EPSILONS, 0)
    with progress(f"Attacking with {suite}", len(right)) as advance:
        for start in range(0, len(right), predictor.batch_size):
            numbers = right[start : start + predictor.batch_size]
            images = np.array([predictor.framing(split.picture(number)) for number in numbers.tolist()], np.float32)
            for epsilon in EPSILONS:
                batch = images, targets[numbers], epsilon
                moved = attacker.fgsm(*batch) if suite == "fgsm" else attacker.pgd(*batch, seed, numbers)
                flipped[epsilon] += int((predictor.logits(moved).argmax(axis=1) != targets[numbers]).sum())
            advance(len(numbers))
    attacked = len(right)
    return {
        "epsilons": list(EPSILONS),
        "success_rates": [100 * count / attacked if attacked else None for count in flipped.values()],
        "intervals": [wilson_interval(count, attacked) if attacked else [0, 100] for count in flipped.values()],
        "images": attacked,
        "steps": 1 if suite == "fgsm" else PGD_STEPS,
    }
