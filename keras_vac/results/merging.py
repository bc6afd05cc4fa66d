"""Joining the results of several evaluations."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from keras_vac.results.schema import FORMAT, Model, Models, Results, blocks_of


def merged(files: dict[Path, Results]) -> Results:
    """One dict with every file's models.

    A name that several files use gains its folder: `vac (monday)`.
    """
    new_names = _new_names(files)
    models: dict[str, Model] = {}
    notices = []
    for path, results in files.items():
        renamed = new_names[path]
        _rename_in_examples(results["models"], renamed)
        for name, model in results["models"].items():
            models[renamed.get(name, name)] = model
        if "notice" in results:
            names = [renamed.get(name, name) for name in results["models"]]
            notices.append(f"Of {' and '.join(names)}: {results['notice']}")

    versions = _joined_versions(files.values())
    joined: Results = {"format": FORMAT, "versions": versions, "models": models}
    if notices:
        joined["notice"] = " ".join(notices)
    return joined


def _new_names(files: dict[Path, Results]) -> dict[Path, dict[str, str]]:
    """For each file, a unique name for each model whose name another file also uses."""
    uses: Counter[str] = Counter()
    for results in files.values():
        uses.update(results["models"].keys())
    taken = {name for name, count in uses.items() if count == 1}

    new_names: dict[Path, dict[str, str]] = {path: {} for path in files}
    for path, results in files.items():
        for name in results["models"]:
            if uses[name] == 1:
                continue
            others = [other for other in files if other != path and name in files[other]["models"]]
            new_name = _unused_name(f"{name} ({_shortest_label(path, others)})", taken)
            new_names[path][name] = new_name
            taken.add(new_name)
    return new_names


def _shortest_label(path: Path, others: list[Path]) -> str:
    """The fewest trailing folders that tell `path` from `others`, or else its file name."""
    for depth in range(1, len(path.parts)):
        folders = path.parent.parts[-depth:]
        if all(other.parent.parts[-depth:] != folders for other in others):
            return Path(*folders).as_posix()
    return f"{path.parent.name}/{path.name}"


def _unused_name(name: str, taken: set[str]) -> str:
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name} {number}"
    return candidate


def _rename_in_examples(models: Models, renamed: dict[str, str]) -> None:
    for corruptions in blocks_of(models, "corruptions").values():
        for example in corruptions.get("examples", []):
            answers = example["predictions"].items()
            example["predictions"] = {renamed.get(name, name): answer for name, answer in answers}


def _joined_versions(all_results: Iterable[Results]) -> dict[str, str]:
    """Each library's distinct versions. A file that was merged before may list several."""
    versions: dict[str, list[str]] = {}
    for results in all_results:
        for library, version in results["versions"].items():
            versions.setdefault(library, []).extend(version.split(", "))
    return {library: ", ".join(dict.fromkeys(seen)) for library, seen in versions.items()}
