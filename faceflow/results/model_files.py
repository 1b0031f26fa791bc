"""The checksums of the model files that a run used, as its summary keeps them under `models`."""

from collections.abc import Mapping
from typing import Any, TypedDict


class ModelChange(TypedDict):
    kind: str  # "recognizer" or "locator"
    label: str
    first: list[str]  # the SHA-256 of each of its files, the named one before its side files
    second: list[str]


def changed_models(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[ModelChange]:
    """Those that both summaries have, with other content. Names and places of files do not count."""
    before, after = _checksums(first), _checksums(second)
    return [
        ModelChange(kind=kind, label=label, first=before[kind, label], second=own)
        for (kind, label), own in after.items()
        if before.get((kind, label), own) != own
    ]


def sentence(change: ModelChange, when: str = "") -> str:
    one, other = (
        ", ".join(checksum[:12] for checksum in own if checksum not in others) or "no other file"
        for own, others in ((change["first"], change["second"]), (change["second"], change["first"]))
    )
    return f"The model changed{when} for the {change['kind']} {change['label']}: SHA-256 {one} to {other}."


def _checksums(summary: Mapping[str, Any]) -> dict[tuple[str, str], list[str]]:
    found: dict[tuple[str, str], list[str]] = {}
    for file in summary.get("models", ()):
        found.setdefault((file["kind"], file["label"]), []).append(file["sha256"])
    return found
