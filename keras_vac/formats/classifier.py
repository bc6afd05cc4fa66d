"""`Classifier`: how to feed a model that was made elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.files import PathLike
from keras_vac._utils.types import Tensor
from keras_vac.data.split import output_names
from keras_vac.images.framing import PIXEL_RANGE, RESIZE_MODES, Size, checked_value_range

if TYPE_CHECKING:
    import keras

ModelLike: TypeAlias = "keras.Model | PathLike | Callable[[Tensor], Tensor]"


class _UnnamedRange(tuple[float, float]):
    """A default, which gives way to what the model turns out to take. The user's own does not."""


class _UnnamedResize(str):
    """Likewise."""


UNNAMED_RANGE = _UnnamedRange(PIXEL_RANGE)
UNNAMED_RESIZE = _UnnamedResize("crop")


@dataclass(frozen=True)
class Classifier:
    """A model, with what it expects of its input. `evaluate` and `export` both take one.

    A range or a resizing that you leave out is found from labelled pictures, or else from the
    model's first layers.

    Args:
        model: A Keras model; the path of a `.keras` file, a SavedModel or a run folder; or a
            function from a float32 batch to scores. Scores may be logits, probabilities, or one
            unit for two classes.
        value_range: The values that stand for black and for white.
        preprocess: Applied to the batch after `value_range`, such as
            `keras.applications.resnet50.preprocess_input`.
        resize: For pictures of another size: "crop" keeps their proportions and takes the centre,
            "squash" stretches. "bilinear" stretches with no antialiasing, as
            `image_dataset_from_directory` and OpenCV do, and "nearest" as `load_img` does.
        class_names: In the order of the model's outputs. The data's classes are matched to them
            by name.
        image_size: A side or (height, width), for a model that does not state its own.
        crop_fraction: How much of the short side "crop" keeps. ImageNet models mostly expect 0.875.
    """

    model: ModelLike
    value_range: tuple[float, float] = UNNAMED_RANGE
    preprocess: Callable[[Tensor], Tensor] | None = None
    resize: str = UNNAMED_RESIZE
    class_names: Sequence[str] | None = None
    _: KW_ONLY
    image_size: int | Size | None = None
    crop_fraction: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.value_range, _UnnamedRange):
            object.__setattr__(self, "value_range", checked_value_range(self.value_range))
        if self.preprocess is not None and not callable(self.preprocess):
            raise InputError(
                f"preprocess must be a function of a batch of images, not {self.preprocess!r}."
            )
        check_name("resize mode", self.resize, RESIZE_MODES)
        if self.crop_fraction is not None:
            _check_crop_fraction(self.crop_fraction)
        if self.size is not None:
            for side in self.size:
                check_whole("image_size", side)
        if self.class_names is not None:
            object.__setattr__(self, "class_names", output_names(self.class_names))

    @property
    def names_its_range(self) -> bool:
        return self.preprocess is not None or not isinstance(self.value_range, _UnnamedRange)

    @property
    def names_its_resize(self) -> bool:
        return self.crop_fraction is not None or not isinstance(self.resize, _UnnamedResize)

    @property
    def size(self) -> Size | None:
        if self.image_size is None:
            return None
        if isinstance(self.image_size, tuple | list):
            return self.image_size[0], self.image_size[1]
        return self.image_size, self.image_size

    def prepare(self, images: Tensor) -> Tensor:
        """From a float32 batch in 0-255, array or tensor, to what the model takes."""
        if self.value_range != PIXEL_RANGE:
            black, white = self.value_range
            images = images * ((white - black) / 255) + black
        if self.preprocess:
            images = self.preprocess(images)
        return images


def _check_crop_fraction(fraction: float) -> None:
    if not isinstance(fraction, Real) or not 0 < fraction <= 1:
        raise InputError(f"crop_fraction must be above 0 and at most 1, not {fraction!r}.")
