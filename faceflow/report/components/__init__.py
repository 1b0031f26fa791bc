"""The parts of the facial-component study's page."""

from typing import Any

from faceflow.report.parts import Summary


def by_recognizer(summary: Summary, key: str = "components") -> dict[str, list[dict[str, Any]]]:
    """The rows under `key`, each recognizer's in the order of the cases."""
    grouped: dict[str, list[dict[str, Any]]] = {}
    for row in summary[key]:
        grouped.setdefault(row["recognizer"], []).append(row)
    return grouped
