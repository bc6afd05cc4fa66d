"""Joining the results of several evaluations into one."""

from collections import Counter
from pathlib import Path

from keras_vac.report.schema import FORMAT, Models, Results, having


def merged(files: dict[Path, Results]) -> Results:
    """One dict with every file's models. A name that several files use gains its folder: `vac (monday)`."""
    uses = Counter(name for results in files.values() for name in results["models"])
    taken = {name for name, count in uses.items() if count == 1}
    models: Models = {}
    versions: dict[str, list[str]] = {}
    for path, results in files.items():
        renamed = {}
        for name in results["models"]:
            if uses[name] > 1:
                namesakes = [other for other in files if other != path and name in files[other]["models"]]
                renamed[name] = _unused(f"{name} ({_shortest_label(path, namesakes)})", taken)
                taken.add(renamed[name])
        for corruptions in having(results["models"], "corruptions").values():
            for example in corruptions.get("examples", []):
                example["predictions"] = {
                    renamed.get(name, name): said for name, said in example["predictions"].items()
                }
        models |= {renamed.get(name, name): model for name, model in results["models"].items()}
        for library, version in results["versions"].items():
            versions.setdefault(library, []).extend(version.split(", "))
    joined = {library: ", ".join(dict.fromkeys(seen)) for library, seen in versions.items()}
    return {"format": FORMAT, "versions": joined, "models": models}


def _shortest_label(path: Path, others: list[Path]) -> str:
    """The fewest trailing folders that tell `path` from `others`; its file name, if they share a folder."""
    for depth in range(1, len(path.parts)):
        folders = path.parent.parts[-depth:]
        if all(other.parent.parts[-depth:] != folders for other in others):
            return Path(*folders).as_posix()
    return f"{path.parent.name}/{path.name}"


def _unused(name: str, taken: set[str]) -> str:
    candidates = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
