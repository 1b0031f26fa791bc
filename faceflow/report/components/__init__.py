"""The parts of the facial-component study's page."""

from typing import Any

from faceflow.report.parts import Summary


def labels(summary: Summary) -> dict[int | str, str]:
    """What each case is called."""
    return {region["case"]: region["label"] for region in summary["regions"]}


def by_recognizer(summary: Summary, key: str = "components") -> dict[str, list[dict[str, Any]]]:
    """The rows under `key`, each recognizer's in the order of the cases."""
    grouped: dict[str, list[dict[str, Any]]] = {}
    for row in summary[key]:
        grouped.setdefault(row["recognizer"], []).append(row)
    return grouped


def intervals(summary: Summary) -> str:
    return f"{100 * summary['settings']['statistics']['confidence']:g} % intervals from resampling subjects"
