"""What is timed against what."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial

from benchmarks import hardening, on_a_device, photographs, pipelines, scoring, training
from benchmarks.timing import Side, Work, python_process, warmed_up
from keras_vac.training.recipes import RECIPES


@dataclass(frozen=True)
class Entry:
    """One piece of our work.

    Attributes:
        as_time: Whether its ratio to the peer is one of times, and not of speeds.
        amount: Its work in the peer's units, where an equal share would be over too soon to time.
    """

    work: str
    side: Side
    _: KW_ONLY
    as_time: bool = False
    amount: float = 1


@dataclass(frozen=True, kw_only=True)
class Contest:
    """One that has something to `prepare` needs --flowers."""

    entries: list[Entry]
    peer: str
    peer_side: Side
    repeats: int = 11
    one_core: bool = False
    prepare: Callable[[], None] | None = None

    @property
    def sides(self) -> list[Side]:
        ours = [entry.side for entry in self.entries]
        return [*ours, self.peer_side]


# The share of each sigma in the last segment of the paper's schedule for 224 px, and the same
# blurs with no sharp image among them.
_REPLAYED: dict[float, float] = {8: 0.01, 4: 0.03, 2: 0.05, 1: 0.11}
_LAST_SEGMENT = _REPLAYED | {0: 0.8}
_ALL_BLURRED = {sigma: share / 0.2 for sigma, share in _REPLAYED.items()}


def _feeding(name: str, count: int, width: int, height: int, epochs: int) -> Contest:
    entry = Entry(
        f"Later epochs with `Damage`, 224 px from {name} JPEGs",
        partial(photographs.our_epochs, count, width, height, epochs),
        amount=epochs,
    )
    return Contest(
        entries=[entry],
        peer="torchvision's `ImageFolder` and `RandomResizedCrop`, one core each",
        peer_side=partial(photographs.torchvision_epoch, count, width, height),
        repeats=5,
        one_core=True,
    )


def _feeding_memory() -> Contest:
    epoch = partial(photographs.our_epochs, width=500, height=375)
    entry = Entry("An epoch of 1,280 stored photographs", partial(epoch, count=1280), as_time=True)
    return Contest(
        entries=[entry],
        peer="of 128",
        peer_side=partial(epoch, count=128),
        repeats=3,
        one_core=True,
    )


def _damage() -> Contest:
    return Contest(
        entries=[Entry("`Damage`, 224 px", partial(photographs.damage, count=500))],
        peer="Albumentations' equivalents, one core each",
        peer_side=partial(photographs.albumentations, count=500),
        repeats=5,
        one_core=True,
    )


def _export(network: str, count: int) -> Contest:
    requests = partial(scoring.exported, network, side=128, count=count)
    batching = "one image" if count == 1 else "in batches"
    work = f"`{network}`'s export, 128 px, {batching}"
    return Contest(
        entries=[Entry(work, partial(requests, ours=True))],
        peer="Keras's `model.export()`",
        peer_side=partial(requests, ours=False),
        repeats=7,
    )


def _fine_tuning() -> Contest:
    entry = Entry(
        "`robust-finetune`, ResNet-18, 128 px, 1,000 JPEGs, 2 epochs, from start to export",
        partial(photographs.our_fine_tuning, 1000, "--recipe=robust-finetune"),
        as_time=True,
    )
    return Contest(
        entries=[entry],
        peer="a plain timm and PyTorch script",
        peer_side=partial(photographs.timm_fine_tuning, 1000),
        repeats=2,
    )


def _hardening() -> Contest:
    work = "`harden`, ResNet-18, 128 px, 2,168 flowers, from the command to the report"
    return Contest(
        entries=[Entry(work, partial(hardening.harden, "resnet"), as_time=True)],
        peer="release 0.1.0",
        peer_side=partial(hardening.harden, "resnet", by_the_release=True),
        repeats=3,
        prepare=hardening.prepare_the_release,
    )


def _hardening_ten_times() -> Contest:
    work = "`harden`, MobileNetV3-Small, 128 px, on ten times the flowers in every split"
    side = partial(hardening.harden, "mobilenet")
    return Contest(
        entries=[Entry(work, partial(side, ten_times=True), as_time=True)],
        peer="on the usual number",
        peer_side=side,
        repeats=2,
        prepare=hardening.prepare_ten_times,
    )


def _batched_damage() -> Contest:
    side = partial(on_a_device.batched_damage, count=32, side=224)
    return Contest(
        entries=[Entry("Batched `Damage`, compiled, 32 pictures of 224 px", side, as_time=True)],
        peer="a ResNet-50's training step",
        peer_side=partial(on_a_device.training_step, "resnet50", count=32, side=224),
        repeats=5,
    )


def _fit() -> Contest:
    entry = Entry(
        "A `fit` of two steps with the curriculum",
        partial(training.short_fit, with_curriculum=True),
        as_time=True,
    )
    return Contest(
        entries=[entry],
        peer="the same without it",
        peer_side=partial(training.short_fit, with_curriculum=False),
    )


def _curriculum() -> Contest:
    epoch = partial(training.quick_cnn_epoch, steps=10)
    whole = Entry(
        "`quick_cnn` training with the curriculum",
        partial(epoch, with_curriculum=True),
        as_time=True,
    )
    return Contest(
        entries=[whole],
        peer="the same without it",
        peer_side=partial(epoch, with_curriculum=False),
        repeats=41,
    )


def _robust() -> Contest:
    entry = Entry(
        "Training with the `robust` recipe",
        partial(training.recipe_epoch, steps=10, recipe="robust"),
        as_time=True,
        amount=RECIPES["quick"].epochs / RECIPES["robust"].epochs,
    )
    return Contest(
        entries=[entry],
        peer="`quick` with no curriculum",
        peer_side=partial(training.recipe_epoch, steps=10, recipe="quick", curriculum="none"),
        repeats=41,
    )


def _small_blur() -> Contest:
    blur = partial(pipelines.curriculum_blur, side=32, batches=500)
    return Contest(
        entries=[
            Entry("Blur, σ = 2, 32 px, in tf.data", partial(blur, mix={2: 1}), amount=5),
        ],
        peer="Keras's `RandomGaussianBlur`",
        peer_side=partial(pipelines.keras_blur, batches=100),
    )


def _large_blur() -> Contest:
    blur = partial(pipelines.curriculum_blur, side=224, batches=40, mix={8: 1})
    return Contest(
        entries=[Entry("Blur, σ = 8, 224 px, in tf.data", blur)],
        peer="OpenCV's `GaussianBlur` on every core",
        peer_side=partial(pipelines.opencv_blur, batches=40),
    )


def _last_segment() -> Contest:
    blur = partial(pipelines.curriculum_blur, side=224, batches=100)
    return Contest(
        entries=[
            Entry("The last segment, 224 px", partial(blur, mix=_LAST_SEGMENT)),
        ],
        peer="blurring every image, at the same levels",
        peer_side=partial(blur, mix=_ALL_BLURRED),
    )


def _randaugment() -> Contest:
    ours = partial(pipelines.randaugment, batches=50)
    return Contest(
        entries=[Entry("RandAugment, 32 px", ours, amount=5)],
        peer="Keras's `RandAugment`",
        peer_side=partial(pipelines.keras_randaugment, batches=10),
    )


def _corruptions(side: int, our_count: int, peer_count: int) -> Contest:
    entry = Entry(
        f"`vac.corrupt`, 75 cells, {side} px",
        partial(scoring.corruptions, side, our_count),
        amount=our_count / peer_count,
    )
    return Contest(
        entries=[entry],
        peer="`imagecorruptions-imaug`, one core each",
        peer_side=partial(scoring.imagecorruptions, side, peer_count),
        repeats=3,
        one_core=True,
    )


def _evaluation() -> Contest:
    uncached = partial(scoring.evaluation, count=1024, cached=False)
    cached = partial(scoring.evaluation, count=1024, cached=True)
    return Contest(
        entries=[
            Entry("`evaluate`, `quick_cnn`, 1,024 images × 75", uncached, as_time=True),
            Entry("The same, cached", cached, as_time=True),
            Entry("The same with `--cells=15`", partial(uncached, cells=15), as_time=True),
        ],
        peer="bare inference on as many images",
        peer_side=partial(scoring.bare_inference, count=1024),
        repeats=3,
    )


def _scaling() -> Contest:
    entry = Entry(
        "`evaluate` on 10,240 images × 75, with no model's cost",
        partial(scoring.evaluation_alone, count=10240),
        as_time=True,
    )
    return Contest(
        entries=[entry],
        peer="the same on 1,024",
        peer_side=partial(scoring.evaluation_alone, count=1024),
        repeats=2,
    )


def _resnet() -> Contest:
    return Contest(
        entries=[Entry("`preact_resnet18` training step, float32", training.resnet_step)],
        peer="the same network in PyTorch",
        peer_side=training.torch_resnet_step,
        repeats=5,
    )


def _warm_python(*arguments: str) -> Work:
    return warmed_up(python_process(*arguments))


def _startup() -> Contest:
    show_help = partial(_warm_python, "-m", "keras_vac", "--help")
    import_package = partial(_warm_python, "-c", "import keras_vac")
    return Contest(
        entries=[
            Entry("`keras-vac --help`", show_help, as_time=True),
            Entry("`import keras_vac`", import_package, as_time=True),
        ],
        peer="`import tensorflow`",
        peer_side=partial(_warm_python, "-c", "import tensorflow"),
        repeats=5,
    )


CONTESTS = {
    "harden": _hardening(),
    "harden-ten-times": _hardening_ten_times(),
    "fine-tuning": _fine_tuning(),
    "batched-damage": _batched_damage(),
    "feed": _feeding("500 × 375", count=128, width=500, height=375, epochs=4),
    "feed-large": _feeding("12-megapixel", count=16, width=4000, height=3000, epochs=32),
    "feed-memory": _feeding_memory(),
    "damage": _damage(),
    "export-resnet18-64": _export("resnet18", count=64),
    "export-resnet18-1": _export("resnet18", count=1),
    "export-mobilenet_v2-64": _export("mobilenet_v2", count=64),
    "export-mobilenet_v2-1": _export("mobilenet_v2", count=1),
    "fit": _fit(),
    "curriculum": _curriculum(),
    "robust": _robust(),
    "blur-32": _small_blur(),
    "blur-224": _large_blur(),
    "last-segment": _last_segment(),
    "randaugment": _randaugment(),
    "corruptions-32": _corruptions(32, our_count=256, peer_count=16),
    "corruptions-224": _corruptions(224, our_count=8, peer_count=1),
    "evaluate": _evaluation(),
    "scaling": _scaling(),
    "resnet": _resnet(),
    "startup": _startup(),
}
