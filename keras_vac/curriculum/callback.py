"""`BlurCurriculum`: the callback that ties a schedule to a dataset's blur, or to a model's."""

import math
import warnings
import weakref
from typing import TYPE_CHECKING, Any

import keras

from keras_vac._utils.errors import InputError, check_whole
from keras_vac.curriculum.dataset import BlurMap, DatasetSteering
from keras_vac.curriculum.diagnosis import USAGE, WRAP_USAGE, check_among_callbacks, check_fit
from keras_vac.curriculum.draws import Cursor, SigmaDraws
from keras_vac.curriculum.layer import CurriculumBlur, LayerSteering, WrappedModel, blur_layers, preceded_by
from keras_vac.curriculum.schedule import Mix, Schedule, first_sharp_epoch, halvings

if TYPE_CHECKING:
    import tensorflow as tf


class BlurCurriculum(keras.callbacks.Callback):
    """Start training on blurred images, sharpen them in steps, and keep replaying the earlier levels.

        curriculum = BlurCurriculum(sigma_max=2)
        model.fit(curriculum.apply(train_ds), epochs=200, callbacks=[curriculum])

    For data that are no tf.data.Dataset, or to blur on the GPU, compile and fit `curriculum.wrap(model)` instead.
    Each epoch's mean sigma, as drawn, is logged as `blur_sigma`.

    Args:
        sigma_max: The first and strongest blur in pixels, a power of two. The schedule is `Schedule.vac` for the
            `epochs` of each `fit`. The default, 2, is the paper's for 32 px images; it uses 8 for 224 px.
        schedule: A `Schedule` to follow instead.
        per_batch: Draw one sigma for a whole batch, as the authors' code does. Their paper draws for each image.
        seed: The same seed gives the same draws.

    Attributes:
        schedule: The schedule in force. With `sigma_max` it is None until `fit` begins.
        mixes: For each finished epoch of the latest `fit`, the share of images that drew each sigma.
    """

    steers_blur = True

    def __init__(
        self,
        sigma_max: float | None = None,
        *,
        schedule: Schedule | None = None,
        per_batch: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if schedule is None:
            sigma_max = halvings(2 if sigma_max is None else sigma_max)[0]
        elif sigma_max is not None:
            raise InputError("Give sigma_max or schedule, not both: a schedule sets its own levels.")
        elif not isinstance(schedule, Schedule):
            raise InputError(f"schedule must be a Schedule, not {schedule!r}. Wrap segments as Schedule([...]).")
        check_whole("seed", seed, minimum=0)
        self.schedule = schedule
        self.mixes: dict[int, Mix] = {}
        self._sigma_max = sigma_max
        self._seed, self._per_batch = int(seed), per_batch
        self._maps: weakref.WeakSet[BlurMap] = weakref.WeakSet()
        self._run: DatasetSteering | LayerSteering | None = None
        self._has_run = False
        self._length = self._earlier_length = 0

    def apply(
        self, dataset: "tf.data.Dataset", image_key: str | None = None, *, damage: Any = None
    ) -> "tf.data.Dataset":
        """Return `dataset` with its images blurred as the schedule says. Structure, shapes and dtypes stay.

        Apply it after `cache`, `shuffle`, crops and flips, and before other augmentation. It is fastest on batches.

        Args:
            dataset: Images, `(x, y)`, `(x, y, weight)` or dicts, single or batched, with channels last.
            image_key: Which entry of a dict to blur, if it is not "image", "images" or the only one shaped like them.
            damage: An `augment.Damage` to steer in the blur's place, at full strength for the strongest sigma.
        """
        blur_map = BlurMap(dataset, image_key, self._open_pass, damage)
        if self._per_batch and not blur_map.batched:
            raise InputError("per_batch needs batches, and these are single images. Batch before apply.")
        self._maps.add(blur_map)
        return blur_map.dataset()

    def wrap(self, model: keras.Model) -> keras.Model:
        """Return a model to compile and fit in `model`'s place. It blurs inside the training step, on the device.

        It trains `model`'s own weights, so save or export `model`. Validation and prediction see sharp images.
        """
        if blur_layers(model):
            raise InputError("This model is wrapped already, and would blur twice. Wrap the plain one.")
        return preceded_by(CurriculumBlur(self._per_batch), model, WrappedModel)

    def on_train_begin(self, logs: Any = None) -> None:
        self._run = None
        layers = blur_layers(self.model)
        if not self._maps and not layers:
            raise InputError(
                "The curriculum blurs nothing: apply was not called, or its result dropped. "
                f"Use {USAGE}, or {WRAP_USAGE}."
            )
        epochs = (self.params or {}).get("epochs")
        if epochs is None:
            raise InputError("The curriculum needs the run's length. Use CallbackList(..., epochs=N, steps=N).")
        if self.schedule is None or self._sigma_max:
            self.schedule = Schedule.vac(max(epochs, 1), self._sigma_max or 2)
        self._earlier_length, self._length = self._length, epochs
        for epoch in range(epochs):  # A faulty schedule function should fail now, not hours in.
            self.schedule.probabilities(epoch)

        maps = [] if layers else list(self._maps)
        check_fit(self, maps)
        draws = SigmaDraws(self.schedule, self._seed, _worker_index(self.model), self._per_batch)
        if layers:
            self._run = LayerSteering(draws, layers[0], epochs, self.params.get("steps"))
        else:
            self._run = DatasetSteering(draws, maps, self.params, getattr(self.model, "steps_per_execution", 1))
        self._has_run = True
        self.mixes = {}

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._running().begin_epoch(epoch)
        is_a_piece = self._length != self._earlier_length if self._earlier_length else self._length == epoch + 1
        if self._sigma_max and epoch and not self.mixes and is_a_piece:
            warnings.warn(
                f"The curriculum takes this fit's epochs={self._length} for the length of the whole run. If you train "
                "in pieces, the blurred start is lost: give BlurCurriculum(schedule=Schedule.vac(total_epochs)).",
                stacklevel=2,
            )

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.begin_step(batch)

    def on_test_begin(self, logs: Any = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.validate(True)

    def on_test_end(self, logs: Any = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.validate(False)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        mix = self.mixes[epoch] = self._running().end_epoch()
        if logs is not None:
            logs["blur_sigma"] = sum(sigma * share for sigma, share in mix.items()) if mix else math.nan

    def on_train_end(self, logs: Any = None) -> None:
        deficit = first_sharp_epoch(self._running().draws.schedule)
        if isinstance(self._run, LayerSteering):
            self._run.end()
        self._run = None
        if self.mixes and (trained := max(self.mixes) + 1) <= deficit:
            warnings.warn(
                f"Training stopped after {trained} epochs, inside the curriculum's deficit of {deficit:g}: the model "
                f"has seen no sharp image. Train on, or use EarlyStopping(start_from_epoch={math.ceil(deficit)}).",
                stacklevel=2,
            )

    def _running(self) -> DatasetSteering | LayerSteering:
        if self._run is None:
            raise InputError("The curriculum has not started. In your own loop, call on_train_begin first.")
        return self._run

    def _open_pass(self, blur_map: BlurMap) -> Cursor | None:
        if isinstance(run := self._run, DatasetSteering):
            return run.cursor_for(blur_map)
        if run:
            raise InputError("Both apply and wrap are in use, so images would be blurred twice. Keep one of them.")
        if not check_among_callbacks(self) and not self._has_run:
            warnings.warn(
                "The dataset is being read outside fit, so it shows the curriculum's first blur level. "
                f"To train with it, pass the curriculum in callbacks=: {USAGE}.",
                stacklevel=1,
            )
        schedule = self.schedule or Schedule([(1, self._sigma_max or 2)])
        return Cursor(SigmaDraws(schedule, self._seed), first_epoch=0, last_epoch=0)


def _worker_index(model: keras.Model | None) -> int:
    """This machine's number under tf.distribute, so that workers draw differently."""
    cluster = getattr(getattr(model, "distribute_strategy", None), "cluster_resolver", None)
    if cluster is None or cluster.task_type != "worker":
        return 0
    return 1 + cluster.task_id
