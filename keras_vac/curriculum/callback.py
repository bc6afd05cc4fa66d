"""`BlurCurriculum`: the callback that ties a schedule to a dataset's blur, or to a model's."""

import math
import warnings
import weakref
from typing import TYPE_CHECKING

import keras

from keras_vac._utils.errors import InputError, check_whole
from keras_vac.curriculum.draws import Cursor, SigmaDraws, Steerable
from keras_vac.curriculum.layer import (
    CurriculumBlur,
    LayerSteering,
    WrappedModel,
    blur_layers,
    preceded_by,
)
from keras_vac.curriculum.mistakes import USAGE, WRAP_USAGE
from keras_vac.curriculum.passes import Pass, Passes
from keras_vac.curriculum.schedule import Mix, Schedule, first_sharp_epoch, halvings, mean_sigma
from keras_vac.curriculum.steering import DatasetSteering

if TYPE_CHECKING:
    import tensorflow as tf

_DEFAULT_SIGMA_MAX = 2
Logs = dict[str, float]


class BlurCurriculum(keras.callbacks.Callback):
    """Start training on blurred images, sharpen them in steps, and keep replaying earlier levels.

        curriculum = BlurCurriculum(sigma_max=2)
        model.fit(curriculum.apply(train_ds), epochs=200, callbacks=[curriculum])

    For data that are no tf.data.Dataset, or to blur on the GPU, compile and fit
    `curriculum.wrap(model)` instead. Each epoch's mean sigma, as drawn, is logged as `blur_sigma`,
    for History and for the callbacks that are listed after this one.

    Args:
        sigma_max: The first and strongest blur in pixels, a power of two. The schedule is
            `Schedule.vac` for the `epochs` of each `fit`. The default, 2, is the paper's for 32 px
            images; it uses 8 for 224 px.
        schedule: A `Schedule` to follow instead.
        per_batch: Draw one sigma for a whole batch, as the authors' code does. Their paper draws
            for each image.
        seed: The same seed gives the same draws.

    Attributes:
        schedule: The schedule in force. With `sigma_max` it is None until `fit` begins.
        mixes: For each finished epoch of the latest `fit`, the share of images at each sigma.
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
            sigma_max = halvings(_DEFAULT_SIGMA_MAX if sigma_max is None else sigma_max)[0]
        elif sigma_max is not None:
            raise InputError(
                "Give sigma_max or schedule, not both: a schedule sets its own levels."
            )
        elif not isinstance(schedule, Schedule):
            raise InputError(
                f"schedule must be a Schedule, not {schedule!r}. Wrap segments as Schedule([...])."
            )
        check_whole("seed", seed, minimum=0)
        self.schedule = schedule
        self.mixes: dict[int, Mix] = {}
        self._sigma_max = sigma_max
        self._seed = int(seed)
        self._per_batch = per_batch
        self._datasets: weakref.WeakSet[Passes] = weakref.WeakSet()
        self._run: DatasetSteering | LayerSteering | None = None
        self._epochs_of_this_fit = 0
        self._epochs_of_last_fit = 0

    def apply(
        self,
        dataset: "tf.data.Dataset",
        image_key: str | None = None,
        *,
        damage: Steerable | None = None,
    ) -> "tf.data.Dataset":
        """Return `dataset` with its images blurred as the schedule says.

        Structure, shapes and dtypes stay. Apply it after `cache`, `shuffle`, crops and flips, and
        before other augmentation. It is fastest on batches.

        Args:
            dataset: Images, `(x, y)`, `(x, y, weight)` or dicts, single or batched, with channels
                last.
            image_key: Which entry of a dict to blur, if it is not "image", "images" or the only
                one shaped like them.
            damage: An `augment.Damage` to steer in the blur's place, at full strength for the
                strongest sigma.
        """
        from keras_vac.curriculum.dataset import BlurMap  # It loads TensorFlow.

        blur_map = BlurMap(dataset, image_key, damage, self._open_pass)
        if self._per_batch and not blur_map.passes.is_batched:
            raise InputError(
                "per_batch needs batches, and these are single images. Batch before apply."
            )
        self._datasets.add(blur_map.passes)
        return blur_map.dataset()

    def wrap(self, model: keras.Model) -> keras.Model:
        """Return a model to compile and fit in `model`'s place, which blurs in the training step.

        The blur runs on the device. It trains `model`'s own weights, so save or export `model`.
        Validation and prediction see sharp images.
        """
        if blur_layers(model):
            raise InputError(
                "This model is wrapped already, and would blur twice. Wrap the plain one."
            )
        return preceded_by(CurriculumBlur(self._per_batch), model, WrappedModel)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._run = None
        layers = blur_layers(self.model)
        if not self._datasets and not layers:
            raise InputError(
                "The curriculum blurs nothing: apply was not called, or its result dropped. "
                f"Use {USAGE}, or {WRAP_USAGE}."
            )
        epochs = (self.params or {}).get("epochs")
        if epochs is None:
            raise InputError(
                "The curriculum needs the run's length. Use CallbackList(..., epochs=N, steps=N)."
            )
        self._epochs_of_last_fit = self._epochs_of_this_fit
        self._epochs_of_this_fit = epochs

        schedule = self._schedule_for(epochs)
        draws = SigmaDraws(schedule, self._seed, _worker_index(self.model), self._per_batch)
        if layers:
            self._run = LayerSteering(draws, layers[0], epochs, self.params.get("steps"))
        else:
            steps_per_call = getattr(self.model, "steps_per_execution", 1)
            self._run = DatasetSteering(draws, list(self._datasets), self.params, steps_per_call)
        self.mixes = {}

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._running().begin_epoch(epoch)
        if self._sigma_max and self._begins_a_later_piece(epoch):
            warnings.warn(
                f"The curriculum takes this fit's epochs={self._epochs_of_this_fit} for the length "
                "of the whole run. If you train in pieces, the blurred start is lost: give "
                "BlurCurriculum(schedule=Schedule.vac(total_epochs)).",
                stacklevel=2,
            )

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.begin_step(batch)

    def on_test_begin(self, logs: Logs | None = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.begin_validation()

    def on_test_end(self, logs: Logs | None = None) -> None:
        if isinstance(self._run, DatasetSteering):
            self._run.end_validation()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.mixes[epoch] = self._running().end_epoch()
        if logs is not None:
            logs["blur_sigma"] = mean_sigma(self.mixes[epoch])

    def on_train_end(self, logs: Logs | None = None) -> None:
        run = self._running()
        run.end()
        self._run = None
        if not self.mixes:
            return
        deficit = first_sharp_epoch(run.draws.schedule)
        trained = max(self.mixes) + 1
        if trained <= deficit:
            warnings.warn(
                f"Training stopped after {trained} epochs, inside the curriculum's deficit of "
                f"{deficit:g}: the model has seen no sharp image. Train on, or use "
                f"EarlyStopping(start_from_epoch={math.ceil(deficit)}).",
                stacklevel=2,
            )

    def _schedule_for(self, epochs: int) -> Schedule:
        if self._sigma_max:
            self.schedule = Schedule.vac(max(epochs, 1), self._sigma_max)
        assert self.schedule is not None
        for epoch in range(epochs):  # A faulty schedule function should fail now, not hours in.
            self.schedule.probabilities(epoch)
        return self.schedule

    def _begins_a_later_piece(self, epoch: int) -> bool:
        """As in `fit(initial_epoch=e, epochs=e + n)`, called in a loop."""
        is_first_epoch_of_this_fit = not self.mixes
        if epoch == 0 or not is_first_epoch_of_this_fit:
            return False
        if self._epochs_of_last_fit:
            return self._epochs_of_this_fit != self._epochs_of_last_fit
        # A new callback cannot tell a piece from a resumed run, unless it has a single epoch.
        return self._epochs_of_this_fit == epoch + 1

    def _running(self) -> DatasetSteering | LayerSteering:
        if self._run is None:
            raise InputError(
                "The curriculum has not started. In your own loop, call on_train_begin first."
            )
        return self._run

    def _open_pass(self, dataset: Passes) -> Pass:
        run = self._run  # The training thread may end the run at any moment.
        if isinstance(run, DatasetSteering):
            return run.open_pass(dataset)
        if isinstance(run, LayerSteering):
            raise InputError(
                "Both apply and wrap are in use, so images would be blurred twice. "
                "Keep one of them."
            )
        schedule = self.schedule or Schedule([(1, self._sigma_max or _DEFAULT_SIGMA_MAX)])
        first_level = Cursor(SigmaDraws(schedule, self._seed), first_epoch=0, last_epoch=0)
        return Pass(first_level, is_preview=True)


def _worker_index(model: keras.Model | None) -> int:
    """This machine's number under tf.distribute, so that workers draw differently."""
    strategy = getattr(model, "distribute_strategy", None)
    cluster = getattr(strategy, "cluster_resolver", None)
    if cluster is None or cluster.task_type != "worker":
        return 0
    return 1 + cluster.task_id
