"""The line of corrupted against clean accuracy through the CNNs, and how far each transformer lies from it."""

from dataclasses import dataclass
from statistics import linear_regression

from keras_vac.report.measures import scores
from keras_vac.report.schema import SWEEPS, Models

FEWEST_CNNS = 3


@dataclass(frozen=True)
class Trend:
    slope: float
    intercept: float
    cnns: dict[str, tuple[float, float]]  # Clean and corrupted accuracy, in percent.
    transformers: dict[str, tuple[float, float]]

    def expected(self, clean_accuracy: float) -> float:
        return self.slope * clean_accuracy + self.intercept

    def distance(self, transformer: str) -> float:
        """Points of accuracy above what a CNN of the same clean accuracy would keep."""
        clean, corrupted = self.transformers[transformer]
        return corrupted - self.expected(clean)

    def extrapolates(self, transformer: str) -> bool:
        fitted = [clean for clean, _ in self.cnns.values()]
        return not min(fitted) <= self.transformers[transformer][0] <= max(fitted)


def trends(models: Models) -> dict[str, Trend]:
    """The least-squares line of each suite that enough CNNs took on the same images."""
    return {suite: trend for suite in ("corruptions", *SWEEPS) if (trend := _fit(models, suite))}


def _fit(models: Models, suite: str) -> Trend | None:
    everyone = scores(models, suite).values()

    def points(family: str, like: str) -> dict[str, tuple[float, float]]:
        reference = next(score for score in everyone if score.model == like)
        return {
            score.model: (100 - models[score.model]["clean"]["error"], 100 - score.error)
            for score in everyone
            if models[score.model]["family"] == family and score.comparable_with(reference)
        }

    cnns = max((points("cnn", like=score.model) for score in everyone), key=len, default={})
    if len(cnns) < FEWEST_CNNS or len({clean for clean, _ in cnns.values()}) == 1:
        return None
    slope, intercept = linear_regression(*zip(*cnns.values(), strict=True))
    return Trend(slope, intercept, cnns, points("transformer", like=next(iter(cnns))))
