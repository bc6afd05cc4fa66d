"""A checkpoint's files, in a local folder or on the Hugging Face hub."""

import json
import os
import re
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.types import JsonObject

_PICKLES = (".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?")
_ABSENT_OR_FORBIDDEN = (401, 403, 404)


class Source:
    """Fetches files by name. An existing folder wins over a hub model of the same name."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = str(name)
        self._store = _open_store(self.name)

    def commit(self) -> str | None:
        """The hub's commit that the name stands for; None for a folder."""
        return self._store.commit()

    def read_json(self, filename: str) -> JsonObject | None:
        """The contents of a JSON file, or None if there is no such file."""
        path = self._store.fetch(filename)
        if path is None:
            return None
        try:
            contents = json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {filename} of {self.name}: {first_line(error)}."
            ) from None
        if not isinstance(contents, dict):
            raise InputError(f"{filename} of {self.name} must hold a JSON object.")
        return contents

    def weight_files(self) -> list[Path]:
        whole = self._store.fetch("model.safetensors")
        if whole is not None:
            return [whole]
        index = self.read_json("model.safetensors.index.json")
        if index:
            return self._shards(index)
        return self._store.weights_under_another_name()

    def _shards(self, index: JsonObject) -> list[Path]:
        listed = index.get("weight_map", {}).values()
        # Only the last part of a name is used, so that an index cannot point outside its folder.
        filenames = {Path(str(shard)).name for shard in listed}
        shards = []
        for filename in sorted(filenames):
            shard = self._store.fetch(filename)
            if shard is None:
                raise InputError(
                    f"{self.name} lacks {filename}, which its index lists. "
                    "Fetch the checkpoint again."
                )
            shards.append(shard)
        return shards


class _Folder:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        suffixes = {file.suffix for file in path.iterdir()}
        if ".safetensors" in suffixes:
            return
        if suffixes.intersection(_PICKLES):
            raise _only_pickles(name)
        raise _no_weights(name)

    def commit(self) -> str | None:
        return None

    def fetch(self, filename: str) -> Path | None:
        file = self.path / filename
        return file if file.is_file() else None

    def weights_under_another_name(self) -> list[Path]:
        files = list(self.path.glob("*.safetensors"))
        if len(files) != 1:
            raise _no_weights(self.name)
        return files


class _HubRepository:
    """Where the hub does not answer, its cache stands in."""

    def __init__(self, name: str, repository: str, revision: str | None) -> None:
        self.name = name
        self.repository = repository
        self.revision = revision
        self.offline = not self._hub_answers()

    def commit(self) -> str | None:
        """The cache keeps each commit's files in a folder of its name."""
        config = self.fetch("config.json")
        if config is None:
            return None
        return config.parent.name

    def fetch(self, filename: str) -> Path | None:
        try:
            path = hub.hf_hub_download(
                self.repository, filename, revision=self.revision, local_files_only=self.offline
            )
        except errors.LocalEntryNotFoundError:
            if self.offline and filename != "config.json":
                return None
            raise _unreachable(self.name) from None
        except errors.EntryNotFoundError:
            return None
        # The hub's HTTP library, and so its errors, differ between releases.
        except Exception as error:
            raise InputError(
                f"Downloading {filename} of {self.name} failed: {first_line(error)}."
            ) from None
        return Path(path)

    def weights_under_another_name(self) -> list[Path]:
        """None are looked for on the hub, where they would be pickled."""
        if self.offline:
            raise _unreachable(self.name)
        raise _only_pickles(self.name)

    def _hub_answers(self) -> bool:
        """Ask once. With no network, a download would retry for half a minute."""
        try:
            url = hub.hf_hub_url(self.repository, "config.json", revision=self.revision)
            hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:  # As in `fetch`.
            if self._means_no_such_model(error):
                raise InputError(
                    f"{self.name!r} is not a folder, and the Hugging Face hub offers no such model "
                    "or revision with a config.json. "
                    "Check the spelling; a private or gated model needs HF_TOKEN."
                ) from None
            return False
        return True

    def _means_no_such_model(self, error: Exception) -> bool:
        if isinstance(error, errors.HFValidationError):
            return True
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None)
        return status in _ABSENT_OR_FORBIDDEN and not self._is_cached()

    def _is_cached(self) -> bool:
        path = hub.try_to_load_from_cache(self.repository, "config.json", revision=self.revision)
        return isinstance(path, str)


def _open_store(name: str) -> _Folder | _HubRepository:
    path = Path(name).expanduser()
    if name and path.is_dir():
        return _Folder(name, path)
    if path.is_file():
        if path.suffix in _PICKLES:
            raise _only_pickles(name)
        raise InputError(
            f"{name} is a file. Name the folder that holds config.json and model.safetensors."
        )
    hub_name = _HUB_NAME.fullmatch(name)
    if hub_name is None:
        raise InputError(
            f"{name!r} is neither a folder nor a hub name such as 'timm/resnet50.a1_in1k'."
        )
    return _HubRepository(name, hub_name["repository"], hub_name["revision"])


def _unreachable(name: str) -> InputError:
    return InputError(
        f"The Hugging Face hub cannot be reached, and {name} is not in its cache. "
        "Check the network and HF_HUB_OFFLINE, or name a local folder."
    )


def _only_pickles(name: str) -> InputError:
    return InputError(
        f"{name} has no safetensors weights, and pickled ones (.bin, .pth) are never loaded "
        "because they can run code. Convert them to model.safetensors."
    )


def _no_weights(name: str) -> InputError:
    return InputError(
        f"{name} has no model.safetensors. Name a folder that holds it and config.json."
    )
