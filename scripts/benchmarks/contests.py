"""What is timed against what, and the targets."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial

from benchmarks import photographs, pipelines, scoring, training
from benchmarks.pipelines import curriculum_blur
from benchmarks.referee import Side, Work, warmed_up
from keras_vac.training.recipes import RECIPES


@dataclass(frozen=True)
class Entry:
    """`target` is the least speed, or with `as_time` the most time, as a multiple of the peer's. An entry with
    none is there to explain another.

    `amount` is its work in the peer's units, where an equal share would be over too soon to time.
    """

    work: str
    side: Side
    target: float | None
    as_time: bool = False
    amount: float = 1


@dataclass(frozen=True)
class Contest:
    entries: list[Entry]
    peer: str
    peer_side: Side
    repeats: int = 11
    one_core: bool = False

    @property
    def sides(self) -> list[Side]:
        return [*(entry.side for entry in self.entries), self.peer_side]


def _python(*arguments: str) -> Work:
    return warmed_up(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    )


def _corruptions(side: int, ours: int, theirs: int, target: float) -> Contest:
    entry = Entry(
        f"`vac.corrupt`, 75 cells, {side} px",
        partial(scoring.corruptions, side, ours),
        target,
        amount=ours / theirs,
    )
    return Contest(
        [entry],
        "`imagecorruptions-imaug`, one core each",
        partial(scoring.imagecorruptions, side, theirs),
        3,
        True,
    )


def _feeding(name: str, count: int, size: tuple[int, int], epochs: int) -> Contest:
    ours = partial(photographs.our_epochs, count, *size, epochs)
    entry = Entry(f"Later epochs with `Damage`, 224 px from {name} JPEGs", ours, 4, amount=epochs)
    peer = "torchvision's `ImageFolder` and `RandomResizedCrop`, one core each"
    return Contest([entry], peer, partial(photographs.torchvision_epoch, count, *size), 5, True)


def _export(network: str, count: int) -> Contest:
    ours, theirs = (partial(scoring.exported, network, 128, count, ours) for ours in (True, False))
    work = f"`{network}`'s export, 128 px, {'one image' if count == 1 else 'in batches'}"
    return Contest([Entry(work, ours, 1.3)], "Keras's `model.export()`", theirs, 7)


# The last segment of the paper's schedule for 224 px, and the same blurs with no sharp image among them.
_REPLAYED: dict[float, float] = {8: 0.01, 4: 0.03, 2: 0.05, 1: 0.11}
_LAST_SEGMENT, _ALL_BLURRED = (
    _REPLAYED | {0: 0.8},
    {sigma: share / 0.2 for sigma, share in _REPLAYED.items()},
)
_NO_BLUR = "↳ the same map, blurring nothing"

CONTESTS = {
    "feed": _feeding("500 × 375", 128, (500, 375), 4),
    "feed-large": _feeding("12-megapixel", 16, (4000, 3000), 32),
    "feed-memory": Contest(
        [
            Entry(
                "An epoch of 1,280 stored photographs",
                partial(photographs.our_epochs, 1280, 500, 375),
                None,
                True,
            )
        ],
        "of 128",
        partial(photographs.our_epochs, 128, 500, 375),
        3,
        True,
    ),
    "damage": Contest(
        [Entry("`Damage`, 224 px", partial(photographs.damage, 500), 2)],
        "Albumentations' equivalents, one core each",
        partial(photographs.albumentations, 500),
        5,
        True,
    ),
    **{
        f"export-{network}-{count}": _export(network, count)
        for network in ("resnet18", "mobilenet_v2")
        for count in (64, 1)
    },
    "fine-tuning": Contest(
        [
            Entry(
                "`robust-finetune`, ResNet-18, 128 px, 1,000 JPEGs, 2 epochs, from start to export",
                partial(photographs.our_fine_tuning, 1000, "--recipe=robust-finetune"),
                1,
                as_time=True,
            )
        ],
        "a plain timm and PyTorch script",
        partial(photographs.timm_fine_tuning, 1000),
        repeats=2,
    ),
    "fit": Contest(
        [
            Entry(
                "A `fit` of two steps with the curriculum",
                partial(training.short_fit, True),
                1,
                as_time=True,
            )
        ],
        "the same without it",
        partial(training.short_fit, False),
    ),
    "curriculum": Contest(
        [
            Entry(
                "`quick_cnn` training with the curriculum",
                partial(training.quick_cnn_epoch, 10, True),
                1.02,
                as_time=True,
            ),
            Entry(
                "↳ its map alone",
                partial(curriculum_blur, 32, 100, training.mean_mix()),
                None,
                as_time=True,
                amount=10,
            ),
        ],
        "the same without it",
        partial(training.quick_cnn_epoch, 10, False),
        repeats=41,
    ),
    "robust": Contest(
        [
            Entry(
                "Training with the `robust` recipe",
                partial(training.recipe_epoch, 10, recipe="robust"),
                1.3,
                as_time=True,
                amount=RECIPES["quick"].epochs / RECIPES["robust"].epochs,
            )
        ],
        "`quick` with no curriculum",
        partial(training.recipe_epoch, 10, recipe="quick", curriculum="none"),
        repeats=41,
    ),
    "blur-32": Contest(
        [
            Entry(
                "Blur, σ = 2, 32 px, in tf.data",
                partial(curriculum_blur, 32, 500, {2: 1}),
                5,
                amount=5,
            ),
            Entry(_NO_BLUR, partial(curriculum_blur, 32, 500, {0: 1}), None, amount=5),
        ],
        "Keras's `RandomGaussianBlur`",
        partial(pipelines.keras_blur, 100),
    ),
    "blur-224": Contest(
        [Entry("Blur, σ = 8, 224 px, in tf.data", partial(curriculum_blur, 224, 40, {8: 1}), 1)],
        "OpenCV's `GaussianBlur` on every core",
        partial(pipelines.opencv_blur, 40),
    ),
    "last-segment": Contest(
        [
            Entry("The last segment, 224 px", partial(curriculum_blur, 224, 100, _LAST_SEGMENT), 4),
            Entry(_NO_BLUR, partial(curriculum_blur, 224, 100, {0: 1}), None),
        ],
        "blurring every image, at the same levels",
        partial(curriculum_blur, 224, 100, _ALL_BLURRED),
    ),
    "randaugment": Contest(
        [Entry("RandAugment, 32 px", partial(pipelines.randaugment, 50), 5, amount=5)],
        "Keras's `RandAugment`",
        partial(pipelines.keras_randaugment, 10),
    ),
    "corruptions-32": _corruptions(32, ours=256, theirs=16, target=50),
    "corruptions-224": _corruptions(224, ours=8, theirs=1, target=20),
    "evaluate": Contest(
        [
            Entry(
                "`evaluate`, `quick_cnn`, 1,024 images × 75",
                partial(scoring.evaluation, 1024, False),
                1.5,
                as_time=True,
            ),
            Entry("The same, cached", partial(scoring.evaluation, 1024, True), 1.1, as_time=True),
            Entry(
                "The same with `--cells=15`",
                partial(scoring.evaluation, 1024, False, 15),
                None,
                as_time=True,
            ),
        ],
        "bare inference on as many images",
        partial(scoring.bare_inference, 1024),
        repeats=3,
    ),
    "scaling": Contest(
        [
            Entry(
                "`evaluate` on 10,240 images × 75, with no model's cost",
                partial(scoring.evaluation_alone, 10240),
                11,
                as_time=True,
            )
        ],
        "the same on 1,024",
        partial(scoring.evaluation_alone, 1024),
        repeats=2,
    ),
    "resnet": Contest(
        [Entry("`preact_resnet18` training step, float32", training.resnet_step, 1)],
        "the same network in PyTorch",
        training.torch_resnet_step,
        repeats=5,
    ),
    "startup": Contest(
        [
            Entry(
                "`keras-vac --help`",
                partial(_python, "-m", "keras_vac", "--help"),
                0.1,
                as_time=True,
            ),
            Entry(
                "`import keras_vac`", partial(_python, "-c", "import keras_vac"), 0.1, as_time=True
            ),
        ],
        "`import tensorflow`",
        partial(_python, "-c", "import tensorflow"),
        repeats=5,
    ),
}
