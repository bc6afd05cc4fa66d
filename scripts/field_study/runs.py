"""Each row of the study, as the command that an owner would run."""

import csv
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
from owners.pictures import read_folder

from field_study.starts import STARTS

_REPORTED_IMAGES = 75  # Only `harden`'s own report reads them.
_NORM_BATCH = 32


@dataclass(frozen=True)
class Place:
    """`source` has good/{train,val,test} and field/{adapt,test}, and `side` is the starts' size.

    `our_flags` are for `train`, where its defaults would take too long on a CPU.
    """

    name: str
    source: Path
    side: int
    work: Path
    flowers: Path
    our_flags: tuple[str, ...] = ()

    @property
    def adapt_files(self) -> list[Path]:
        return sorted(self.source.glob("field/adapt/*/*"))

    def without_labels(self, name: str, files: list[Path]) -> Path:
        """A flat copy, in which a file's name is its place among `files`."""
        folder = self.work / name
        if not folder.exists():
            folder.mkdir(parents=True)
            for number, file in enumerate(files):
                shutil.copy(file, folder / f"{number:04}{file.suffix}")
        return folder


@dataclass(frozen=True)
class Run:
    place: Place
    network: str
    row: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.place.name}/{self.folder.name}"

    @property
    def folder(self) -> Path:
        return self.place.work / f"{self.network}-{self.row}-{self.seed}"

    @property
    def model_file(self) -> Path:
        return self.folder / "model.keras"

    @property
    def is_done(self) -> bool:
        return self.model_file.exists() and not (self.folder / "checkpoint.npz").exists()

    @property
    def start(self) -> Path:
        file = self.place.work / f"{self.network}.keras"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            pictures = read_folder(self.place.source / "good/train", self.place.side)
            STARTS[self.network](pictures, file)
        return file

    def make(self) -> "Run":
        if not self.is_done:
            ROWS[self.row](self)
        return self

    def command(self, *arguments: str) -> None:
        shared = [f"--data={self.place.source / 'good'}", f"--output={self.folder}"]
        command = [sys.executable, "-m", "keras_vac", *arguments, *shared, f"--seed={self.seed}"]
        subprocess.run(command, check=True)

    def harden(self, *flags: str) -> None:
        self.command("harden", str(self.start), f"--test_limit={_REPORTED_IMAGES}", *flags)


def _field_flag(run: Run) -> str:
    return f"--field={run.place.without_labels('unlabelled', run.place.adapt_files)}"


def _rate_flags(run: Run) -> list[str]:
    """The rate of the run with a field, which may be higher than one without would take."""
    config = replace(run, row="field").make().folder / "config.json"
    rate = json.loads(config.read_text("utf-8"))["outcome"]["learning_rate"]
    return ["--optimizer=relative", f"--learning_rate={rate}"]


def _start(run: Run) -> None:
    run.folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(run.start, run.model_file)


def _plain(run: Run) -> None:
    """As long, with no damage, and with no choice among candidates to refuse it."""
    recipe = ["--recipe=finetune", "--curriculum=none", "--label_smoothing=0", "--weight_decay=0"]
    run.command("train", f"--model={run.start}", *recipe, "--steps=400", *_rate_flags(run))


def _norms(run: Run) -> None:
    """The batch norms' statistics become their means over the field pictures."""
    model = keras.saving.load_model(run.start)
    backbone = model.get_layer("backbone")
    backbone.trainable = True
    norms = [one for one in backbone.layers if isinstance(one, keras.layers.BatchNormalization)]
    images = read_folder(run.place.source / "field/adapt", run.place.side).images
    shuffled = np.random.default_rng(run.seed).permutation(images).astype(np.float32)
    for number, batch in enumerate(np.array_split(shuffled, len(images) // _NORM_BATCH)):
        for norm in norms:
            norm.momentum = number / (number + 1)
        backbone(batch, training=True)
    run.folder.mkdir(parents=True, exist_ok=True)
    keras.Model(model.input, model.output).save(run.model_file)


def _without_field(run: Run) -> None:
    run.harden(*_rate_flags(run))


def _with_field(run: Run) -> None:
    run.harden(_field_flag(run))


def _thirty_labels(run: Run) -> None:
    """The first run's list is filled in from the data set's own labels."""
    first = replace(run, row="field").make()
    with (first.folder / "to_label.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    files = run.place.adapt_files
    labelled = [
        (row["file"], files[int(Path(row["file"]).stem)].parent.name, row["split"]) for row in rows
    ]
    run.harden(_field_flag(run), _list_flag(run, labelled))


def _true_labels(run: Run) -> None:
    labelled = [(str(file.absolute()), file.parent.name, "train") for file in run.place.adapt_files]
    run.harden(_list_flag(run, labelled))


def _list_flag(run: Run, rows: list[tuple[str, str, str]]) -> str:
    file = run.folder.with_suffix(".csv")
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("file", "label", "split"), *rows])
    return f"--field={file}"


def _quarter_of_the_classes(run: Run) -> None:
    files = run.place.adapt_files
    classes = sorted({file.parent.name for file in files})
    kept = np.random.default_rng(run.seed).permutation(classes)[: round(len(classes) / 4)]
    chosen = [file for file in files if file.parent.name in kept]
    run.harden(f"--field={run.place.without_labels(f'quarter-{run.seed}', chosen)}")


def _third_flowers(run: Run) -> None:
    files = run.place.adapt_files
    flowers = sorted(run.place.flowers.glob("train/*/*"))
    drawn = np.random.default_rng(0).permutation(len(flowers))[: len(files) // 2]
    mixed = files + [flowers[number] for number in drawn]
    run.harden(f"--field={run.place.without_labels('with-flowers', mixed)}")


def _our_network(run: Run) -> None:
    run.command("train", "--recipe=robust-finetune", _field_flag(run), *run.place.our_flags)


ROWS: dict[str, Callable[[Run], None]] = {
    "start": _start,
    "plain": _plain,
    "norms": _norms,
    "harden": _without_field,
    "field": _with_field,
    "thirty": _thirty_labels,
    "true": _true_labels,
    "quarter": _quarter_of_the_classes,
    "flowers": _third_flowers,
    "ours": _our_network,
}
