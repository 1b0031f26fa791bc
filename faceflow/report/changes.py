"""What differs between two runs, in a few words each: for the store's index and the trend's table."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from faceflow.experiment.settings import Experiment
from faceflow.redaction import without_secrets
from faceflow.report.parts import Summary
from faceflow.report.wording import counted
from faceflow.results.model_files import changed_models
from faceflow.results.rates import rows_of

COMPARED = ("study", "settings", "grids", "counts", "inputs", "models", "versions")
"""The keys of a summary that `changes` reads, besides the result rows, which it only tests for equality."""
_CHOICES = {"recognizers": "recognizer", "locators": "locator"}
_OWN_TABLES = {"components", "sensitivity", "robustness"}  # each counts only in its study
_COUNTED = {  # the singular and the plural of what an input holds
    "probe": ("probe", "probes"),
    "gallery": ("gallery entry", "gallery entries"),
    "train": ("training image", "training images"),
    "pairs": ("pair", "pairs"),
}
_CODE = "faceflow code"
_SHORT_LISTS = 12  # items in both
_LONGEST = 160  # characters of a value


def changes(before: Summary, run: Summary) -> list[str]:
    """Such as "perturbation.points: 41 → 25", "recognizer lda added" and "12 more probes". A title is no change.

    Some causes leave no record, such as a plug-in's hidden option or a landmark file. The results then tell.
    """
    found = [*_settings(before, run), *_models(before, run), *_inputs(before, run), *_versions(before, run)]
    return [*map(without_secrets, found)] or ["only the results"] * (rows_of(before) != rows_of(run))


def _settings(before: Summary, run: Summary) -> Iterator[str]:
    old, new = before.get("settings", {}), run.get("settings", {})
    unrecorded = (old.keys() ^ new.keys()) - _defaults().keys()  # by one of the releases
    skipped = {"title", *_CHOICES, *_OWN_TABLES - {run.get("study")}, *unrecorded}
    for key, noun in _CHOICES.items():
        first, second = ({one["label"]: _flattened(one) for one in own.get(key, ())} for own in (old, new))
        yield from (f"{noun} {label} added" for label in second if label not in first)
        yield from (f"{noun} {label} removed" for label in first if label not in second)
        if first.keys() == second.keys():
            yield from _differences(key, [*first], [*second], None)  # their order
        for label in (label for label in second if label in first):
            yield from (f"{noun} {label}, {change}" for change in _differences("", first[label], second[label], {}))
    old, new = ({key: value for key, value in own.items() if key not in skipped} for own in (old, new))
    if old.get("perturbation", {}).get("points") != new.get("perturbation", {}).get("points"):
        old, new = _with_points(old, before), _with_points(new, run)
    yield from _differences("", old, new, _defaults())


def _flattened(choice: Mapping[str, Any]) -> dict[str, Any]:
    """A recognizer's keys as the experiment file has them. Only those that are set, since a later release has more."""
    own = {key: value for key, value in choice.items() if key not in ("options", "perturbation") and value}
    return {"flip": False, "harden": False, **choice.get("options", {}), **choice.get("perturbation", {}), **own}


def _with_points(settings: dict[str, Any], run: Summary) -> dict[str, Any]:
    """An unset number of points is the one that the run took, if its recognizers agree."""
    table, taken = settings.get("perturbation", {}), {grid.get("points") for grid in run.get("grids", {}).values()}
    is_known = table.get("points") is None and len(taken) == 1
    return settings | {"perturbation": table | {"points": taken.pop()}} if is_known else settings


@cache
def _defaults() -> dict[str, Any]:
    return {key: value for key, value in Experiment(manifest="").public().items() if key != "manifest"}


def _differences(path: str, old: Any, new: Any, default: Any) -> Iterator[str]:
    """A key that one side lacks is at its default there."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            own = default.get(key) if isinstance(default, dict) else None
            yield from _differences(f"{path}.{key}".lstrip("."), old.get(key, own), new.get(key, own), own)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _of_lists(path, [*map(_without_unset, old)], [*map(_without_unset, new)])
    else:
        yield f"{path}: {_spelled(old)} → {_spelled(new)}"


def _of_lists(path: str, old: list[Any], new: list[Any]) -> Iterator[str]:
    """Short ones are shown whole. Of others, and of lists of tables such as the gates, only what came and went."""
    gone, come = [item for item in old if item not in new], [item for item in new if item not in old]
    has_tables = any(isinstance(item, dict) for item in (*old, *new))
    if has_tables and len(gone) == len(come) == 1:
        yield from _differences(f"{path}[{new.index(come[0]) + 1}]", gone[0], come[0], None)
    elif has_tables or (len(old) + len(new) > _SHORT_LISTS and (gone or come)):
        for items, verb in ((come, "added"), (gone, "removed")):
            yield from [f"{path}: {', '.join(map(_spelled, items))} {verb}"] * bool(items)
    else:
        yield f"{path}: {_spelled(old)} → {_spelled(new)}"


def _without_unset(item: Any) -> Any:
    return {key: value for key, value in item.items() if value is not None} if isinstance(item, dict) else item


def _spelled(value: object) -> str:
    """Much as an experiment file would have it."""
    if isinstance(value, list):
        text = f"[{', '.join(map(_spelled, value))}]"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{key} = {_spelled(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, str):
        text = without_secrets(value) or '""'
    else:
        text = "unset" if value is None else json.dumps(value).removesuffix(".0")
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"


def _models(before: Summary, run: Summary) -> Iterator[str]:
    return (f"the model of {change['label']} changed" for change in changed_models(before, run))


def _inputs(before: Summary, run: Summary) -> Iterator[str]:
    names = [name for name, _, _ in _differing(before, run, "inputs")]
    for name, (noun, nouns) in _COUNTED.items():
        old, new = (own.get("counts", {}).get(name) for own in (before, run))
        if old is not None and new is not None and old != new:
            word = "more" if new > old else "fewer"
            yield counted(abs(new - old), f"{word} {noun}", f"{word} {nouns}")
        elif name in names:
            yield f"the {nouns} changed"
    explained = {*_COUNTED, "manifest"} if _COUNTED.keys() & names else _COUNTED.keys()
    yield from (f"the {name} changed" for name in names if name not in explained)


def _versions(before: Summary, run: Summary) -> Iterator[str]:
    versions = {name: f"{name} {old} → {new}" for name, old, new in _differing(before, run, "versions")}
    return (change for name, change in versions.items() if name != _CODE or "faceflow" not in versions)


def _differing(before: Summary, run: Summary, key: str) -> list[tuple[str, str, str]]:
    """Among what both runs recorded."""
    old = before.get(key, {})
    return [(name, old[name], value) for name, value in run.get(key, {}).items() if old.get(name, value) != value]
