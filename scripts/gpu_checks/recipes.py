"""A brief run of each recipe."""

import json
from dataclasses import dataclass
from pathlib import Path

import keras_vac as vac
from keras_vac._utils.types import JsonObject
from keras_vac.training.recipes import RECIPES

# Small networks with random weights stand in for the pretrained ones, and the bundled images for
# the papers' data.
_STAND_INS = {
    "finetune": "quick_cnn",
    "robust-finetune": "quick_vit",
    "cars": "quick_vit",
    "dogs": "quick_vit",
}


@dataclass(frozen=True)
class Runs:
    folder: Path
    is_rehearsal: bool

    @property
    def image_count(self) -> int:
        return 64 if self.is_rehearsal else 1024

    def passes_on(self, device: str) -> bool:
        return self.is_rehearsal or device == "GPU"

    def check(self, recipe: str) -> JsonObject:
        run = self.of(recipe)
        hardware = hardware_of(run)
        return {
            "hardware": hardware,
            "exported": (run / "saved_model").exists(),
            "passed": self.passes_on(hardware["device"]),
        }

    def of(self, recipe: str) -> Path:
        """It is trained when it is first asked for."""
        run = self.folder / recipe
        if (run / "model.keras").exists():
            return run
        settings = self._settings_for(recipe)
        return vac.train("sample", run, recipe=recipe, model=self._model_for(recipe), **settings)

    def _model_for(self, recipe: str) -> str | Path:
        if recipe == "harden":
            return self.of("quick")
        return _STAND_INS.get(recipe, RECIPES[recipe].model)

    def _settings_for(self, recipe: str) -> JsonObject:
        settings = {
            "epochs": 2,
            "limit": self.image_count,
            "image_size": 32,
            "classes": "all",
            "batch_size": 32,
        }
        # Hardening hands back nothing unless it gains, and needs a start that is above chance.
        if recipe == "harden":
            settings.update(limit=512, steps=60)
        elif recipe == "quick":
            limit = max(self.image_count, 512)
            settings.update(limit=limit, curriculum="none", learning_rate=0.05, epochs=4)
        return settings


def hardware_of(run: Path) -> JsonObject:
    return json.loads((run / "config.json").read_text())["hardware"]
