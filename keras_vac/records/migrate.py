"""Bringing what an earlier release stored in a run folder up to today's format, as it is read.

Format 2 says how the images were divided, and marks in the list of seen images those that had no
say in the weights. A setting that a stored run lacks takes its default, and needs no step here.
"""

from dataclasses import replace
from pathlib import Path

from keras_vac._utils.types import JsonObject
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Ties
from keras_vac.models.catalog import NETWORKS

FORMAT = 2


def migrate_config(stored: JsonObject) -> JsonObject:
    if stored["format"] == 1:
        return _config_from_format_1(stored)
    return stored


def read_manifest(file: Path, stored_config: JsonObject) -> Manifest:
    """The run's list of seen images, which has the format of its `config.json`."""
    if stored_config["format"] == 1:
        return _manifest_from_format_1(file, stored_config)
    return Manifest.read(file)


def _config_from_format_1(stored: JsonObject) -> JsonObject:
    """The earlier form of format 1 lacks every entry that has a fallback here."""
    data = stored["data"]
    ties = Ties.COPIES if data.get("copies_together") else Ties.NONE
    from_scratch = stored.get("from_scratch") or stored["settings"]["model"] in NETWORKS
    return stored | {
        "format": 2,
        "from_scratch": from_scratch,
        "model_revision": stored.get("model_revision"),
        "choices": stored.get("choices"),
        "hardware": {"tf32": None, **stored["hardware"]},
        "data": {
            "images": data["images"],
            "fingerprint": data["fingerprint"],
            "ties": ties,
            "shares_held_out": False,
            "stored_side": data.get("stored_side"),
        },
    }


def _manifest_from_format_1(file: Path, config: JsonObject) -> Manifest:
    """That list says neither whether its validation images chose the weights, nor where it began.

    In its earlier form it has no heading, and the training images come first.
    """
    manifest = Manifest.read(file, training_images=config["data"]["images"]["train"])
    began_from_a_users_model = "feeding" in config
    if began_from_a_users_model:
        return replace(manifest, is_partial=True)
    if config["settings"]["keep"] == "last":
        return replace(manifest, spare=manifest.validation)
    return manifest
