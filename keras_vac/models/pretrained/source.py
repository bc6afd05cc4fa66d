"""A checkpoint's files, in a local folder or on the Hugging Face hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants, errors

from keras_vac._utils.errors import InputError, first_line

_PICKLES = (".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?")


class Source:
    """Fetches files by name. An existing folder wins over a hub model of the same name."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = str(name)
        path = Path(self.name).expanduser()
        self.folder = path if self.name and path.is_dir() else None
        self.offline = False
        if self.folder is not None:
            suffixes = {file.suffix for file in self.folder.iterdir()}
            if ".safetensors" not in suffixes:
                raise self._no_weights(pickled=not suffixes.isdisjoint(_PICKLES))
        elif path.is_file():
            if path.suffix in _PICKLES:
                raise self._no_weights(pickled=True)
            raise InputError(
                f"{name} is a file. Name the folder that holds config.json and model.safetensors."
            )
        elif parts := _HUB_NAME.fullmatch(self.name):
            self.repository, self.revision = parts.groups()
            self.offline = not self._hub_answers()
        else:
            raise InputError(
                f"{self.name!r} is neither a folder nor a hub name such as 'timm/resnet50.a1_in1k'."
            )

    def commit(self) -> str | None:
        """The hub's commit that the name stands for. Its cache keeps each one's files in a folder of that name."""
        config = None if self.folder else self._fetch("config.json")
        return config.parent.name if config else None

    def settings(self, filename: str) -> dict[str, Any] | None:
        """The contents of a JSON file, or None if there is no such file."""
        path = self._fetch(filename)
        if path is None:
            return None
        try:
            settings = json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {filename} of {self.name}: {first_line(error)}."
            ) from None
        if not isinstance(settings, dict):
            raise InputError(f"{filename} of {self.name} must hold a JSON object.")
        return settings

    def weight_files(self) -> list[Path]:
        if whole := self._fetch("model.safetensors"):
            return [whole]
        if index := self.settings("model.safetensors.index.json"):
            # Only the last part of a shard's name is used, so that an index cannot point outside its folder.
            names = sorted(
                {Path(str(shard)).name for shard in index.get("weight_map", {}).values()}
            )
            shards = {name: self._fetch(name) for name in names}
            if absent := [name for name, path in shards.items() if path is None]:
                raise InputError(
                    f"{self.name} lacks {absent[0]}, which its index lists. Fetch the checkpoint again."
                )
            return [path for path in shards.values() if path is not None]
        if self.folder is not None and len(files := list(self.folder.glob("*.safetensors"))) == 1:
            return files
        if self.offline:
            raise self._unreachable()
        raise self._no_weights(pickled=self.folder is None)

    def _fetch(self, filename: str) -> Path | None:
        if self.folder is not None:
            return self.folder / filename if (self.folder / filename).is_file() else None
        try:
            return Path(
                hub.hf_hub_download(
                    self.repository, filename, revision=self.revision, local_files_only=self.offline
                )
            )
        except errors.LocalEntryNotFoundError:
            if self.offline and filename != "config.json":
                return None
            raise self._unreachable() from None
        except errors.EntryNotFoundError:
            return None
        except (
            Exception
        ) as error:  # the hub's HTTP library, and so its errors, differ between releases
            raise InputError(
                f"Downloading {filename} of {self.name} failed: {first_line(error)}."
            ) from None

    def _hub_answers(self) -> bool:
        """Ask once. A download would retry for half a minute before it admitted that there is no network."""
        try:
            hub.get_hf_file_metadata(
                hub.hf_hub_url(self.repository, "config.json", revision=self.revision),
                timeout=constants.HF_HUB_ETAG_TIMEOUT,
            )
        except Exception as error:  # as in _fetch
            status = getattr(getattr(error, "response", None), "status_code", None)
            if isinstance(error, errors.HFValidationError) or (
                status in (401, 403, 404) and not self._is_cached()
            ):
                raise InputError(
                    f"{self.name!r} is not a folder, and the Hugging Face hub offers no such model or revision with "
                    "a config.json. Check the spelling; a private or gated model needs HF_TOKEN."
                ) from None
            return False
        return True

    def _is_cached(self) -> bool:
        return isinstance(
            hub.try_to_load_from_cache(self.repository, "config.json", revision=self.revision), str
        )

    def _unreachable(self) -> InputError:
        return InputError(
            f"The Hugging Face hub cannot be reached, and {self.name} is not in its cache. "
            "Check the network and HF_HUB_OFFLINE, or name a local folder."
        )

    def _no_weights(self, pickled: bool) -> InputError:
        if pickled:
            return InputError(
                f"{self.name} has no safetensors weights, and pickled ones (.bin, .pth) are never loaded because "
                "they can run code. Convert them to model.safetensors."
            )
        return InputError(
            f"{self.name} has no model.safetensors. Name a folder that holds it and config.json."
        )
