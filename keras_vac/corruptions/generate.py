"""`corrupt`, users' own corruptions, and the table of all that have a name."""

import runpy
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_name, check_whole, first_line
from keras_vac._utils.types import Images
from keras_vac.corruptions import benchmark
from keras_vac.corruptions.camera import CAMERA, FAULTS, through_camera
from keras_vac.corruptions.inputs import as_batch, as_uint8
from keras_vac.corruptions.strengths import (
    BENCHMARK,
    GROUPS,
    SEVERITIES,
    TABLES,
    VALIDATION,
    table_for,
)


def corrupt(
    images: ArrayLike, name: str, severity: int = 3, seed: int = 0, table: str | None = None
) -> np.ndarray:
    """Apply one of the 19 common corruptions, as CIFAR-10-C and ImageNet-C define them.

    Args:
        images: uint8, channels last. One image, (H, W) or (H, W, 1 or 3), or a batch, (N, H, W)
            or (N, H, W, 1 or 3).
        name: one of `BENCHMARK` or `VALIDATION`, such as "fog"; or one of the camera's, such as
            "low_light".
        severity: 1 to 5.
        seed: with `name` and an image's index in the batch, it fixes that image's random draw.
        table: the strengths of "cifar" or of "imagenet". By default "cifar" up to a shorter side
            of 64 px.

    Returns:
        A new uint8 array of the same shape.
    """
    _check_severity(severity)
    array = as_uint8(images)
    batch = as_batch(array)
    numbers = range(len(batch))
    (corrupted,) = _generate(batch, name, [severity], seed, table, numbers, on_all_cores=True)
    return corrupted.reshape(array.shape)


def corrupt_severities(
    images: ArrayLike, name: str, *, seed: int = 0, table: str | None = None, start: int = 0
) -> Iterator[np.ndarray]:
    """Severities 1 to 5 of a batch that was cut from a larger set at index `start`.

    Each equals `corrupt(whole_set, name, severity, seed, table)[start : start + len(images)]`.
    All five are made before this returns, on the calling thread. Calls share no state, so threads
    may make them at the same time.
    """
    check_whole("start", start, minimum=0)
    array = as_uint8(images)
    batch = as_batch(array)
    numbers = range(start, start + len(batch))
    results = _generate(batch, name, SEVERITIES, seed, table, numbers, on_all_cores=False)
    return (result.reshape(array.shape) for result in results)


def corrupt_numbered(
    images: Images, name: str, severity: int, seed: int, numbers: Sequence[int]
) -> Images:
    """One severity of the images that have these rising `numbers` in a larger set."""
    (corrupted,) = _generate(images, name, [severity], seed, None, numbers, on_all_cores=False)
    return corrupted


def _check_severity(severity: object) -> None:
    is_whole = isinstance(severity, Integral) and not isinstance(severity, bool)
    if not is_whole or severity not in SEVERITIES:
        raise InputError(f"severity must be a whole number from 1 to 5, not {severity!r}.")


def _generate(
    images: Images,
    name: str,
    severities: Sequence[int],
    seed: int,
    table: str | None,
    numbers: Sequence[int],
    on_all_cores: bool,
) -> list[Images]:
    """A batch for each of the severities."""
    count, height, width, _ = images.shape
    if table is None:
        table = table_for(height, width)
    check_name("corruption", name, CORRUPTIONS)
    check_name("table", table, TABLES)
    check_whole("seed", seed, minimum=0)

    if name in benchmark.FUNCTIONS:
        strengths = [TABLES[table][name][severity - 1] for severity in severities]
        return benchmark.corrupt_in_chunks(
            images, name, strengths, int(seed), numbers, on_all_cores
        )
    if count == 0:
        return [images.copy() for _ in severities]
    return [CORRUPTIONS[name].at(severity, images, seed, numbers[0]) for severity in severities]


@dataclass(frozen=True)
class Corruption:
    """Damage of your own, to score a model under.

        night = Corruption("night", lambda images, severity, random: images // (severity + 1))

    Args:
        name: Its name in the results.
        function: From a uint8 batch (N, height, width, channels), a severity from 1 to 5 and a
            NumPy `Generator`, to a uint8 batch of the same shape. It may be called from several
            threads at once.
    """

    name: str
    function: Callable[[Images, int, Generator], Images]

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and callable(self.function)):
            raise InputError(
                "Give a Corruption a name, and then a function of (images, severity, random)."
            )

    def __call__(self, images: Images, severity: int, random: Generator) -> Images:
        try:
            result = self.function(images.copy(), severity, random)
        except Exception as error:  # The user's own code runs here.
            raise InputError(
                f"The corruption {self.name} raised {type(error).__name__}: {first_line(error)}. "
                "It is called with (images, severity, random), and the images are a uint8 batch."
            ) from error
        return checked_like(images.shape, result, f"The corruption {self.name}")

    def at(self, severity: int, images: Images, seed: int, start: int = 0) -> Images:
        """Corrupt the images of a set from number `start` on.

        Each has a generator of its own, so that its pixels do not depend on its batch.
        """
        stream = zlib.crc32(self.name.encode())
        results = []
        for number, image in enumerate(images, start):
            random = np.random.default_rng([seed, stream, number])
            results.append(self(image[None], severity, random))
        return np.concatenate(results)


def checked_like(shape: tuple[int, ...], result: object, maker: str) -> Images:
    """What a user's function returned, if it is uint8 of this shape. `maker` names the function."""
    if hasattr(result, "shape"):
        array = np.asarray(result)
        if array.dtype == np.uint8 and array.shape == shape:
            return array
        found = f"{array.dtype} of shape {array.shape}"
    else:
        found = type(result).__name__
    raise InputError(
        f"{maker} returned {found}. "
        f"Return uint8 of shape {shape}: clip to 0-255, then astype('uint8')."
    )


def _with_random_seed(name: str, images: Images, severity: int, random: Generator) -> Images:
    seed = int(random.integers(2**31))
    return corrupt(images, name, severity, seed)


def _built_in_corruptions() -> dict[str, Corruption]:
    corruptions = {}
    for name in (*BENCHMARK, *VALIDATION):
        corruptions[name] = Corruption(name, partial(_with_random_seed, name))
    for name, fault in zip(CAMERA, FAULTS, strict=True):
        corruptions[name] = Corruption(name, partial(through_camera, fault))
    return corruptions


CORRUPTIONS = _built_in_corruptions()
NAMED_GROUPS = GROUPS | {"camera": CAMERA}


def find_corruptions(
    given: str | Corruption | Iterable[str | Corruption],
) -> tuple[Corruption, ...]:
    """From one or several of: a name, a group, a `Corruption`, and `my_file.py:function`."""
    if isinstance(given, str):
        given = given.split(",")
    elif isinstance(given, Corruption):
        given = [given]
    found = []
    for reference in given:
        found += _look_up(reference)
    return tuple(dict.fromkeys(found))  # In order, without repeats.


def _look_up(reference: object) -> list[Corruption]:
    if isinstance(reference, str) and ".py:" in reference:
        reference = from_users_file(reference)
    if isinstance(reference, Corruption):
        return [reference]
    check_name("corruption", reference, [*CORRUPTIONS, *NAMED_GROUPS])
    name = str(reference)
    if name in NAMED_GROUPS:
        return [CORRUPTIONS[member] for member in NAMED_GROUPS[name]]
    return [CORRUPTIONS[name]]


def from_users_file(reference: str) -> object:
    """What `my_file.py:name` stands for. A plain function becomes a `Corruption` of that name."""
    file, _, name = reference.rpartition(":")
    namespace = _run_file(file)
    if name not in namespace:
        public_names = [key for key in namespace if not key.startswith("_")]
        check_name(f"name in {file}:", name, public_names)
    found = namespace[name]
    if callable(found) and not isinstance(found, Corruption | type):
        return Corruption(name, found)
    return found


def _run_file(file: str) -> dict[str, object]:
    """Run a user's Python file, and return what it defines."""
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(
            f"There is no file {file}. Give my_file.py:function, with the path as seen from here."
        )
    sys.path.insert(0, str(path.parent))  # As for a script, so that it can import its neighbours.
    try:
        return runpy.run_path(str(path))
    except Exception as error:  # The user's own code runs here.
        raise InputError(
            f"Running {file} raised {type(error).__name__}: {first_line(error)}. Correct it."
        ) from error
    finally:
        sys.path.remove(str(path.parent))
