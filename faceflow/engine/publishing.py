"""A run's folder, which counts once its summary exists, and latest.json, which is written last."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from faceflow.engine.fingerprints import digest
from faceflow.engine.store import FORMAT, Store, parse

SUMMARY = "summary.json"
PROVENANCE = "provenance.json"
RUN_ID = re.compile(r"\d{8}-\d{6}-\d{3}[0-9a-f]{4}")
_FETCHED = 8  # summaries at a time; one may take megabytes


def new_run_id() -> str:
    """Sorts by time, and differs between runs that start together."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{uuid.uuid4().hex[:4]}"


def kind_of(summary: Mapping[str, Any]) -> str:
    """A run's study, or "scores" for an imported score file, whose summary says "perturbation" for its layout."""
    settings = summary.get("settings")
    return "scores" if isinstance(settings, dict) and "scores" in settings else str(summary.get("study"))


def publish(
    store: Store, summary: Mapping[str, Any], files: Mapping[str, bytes], blocks: Iterable[str], subjects: Iterable[str]
) -> None:
    """Write the run. Its provenance lists the cache blocks and the subjects' tags it rests on, and its checksums."""
    folder = f"runs/{summary['run']}"
    text = json.dumps(summary, allow_nan=False, separators=(",", ":")).encode()
    provenance = {
        "format": FORMAT,
        "blocks": sorted(blocks),
        "subjects": sorted(subjects),
        "files": {name: digest(content) for name, content in {**files, SUMMARY: text}.items()},
    }
    store.put({f"{folder}/{PROVENANCE}": json.dumps(provenance).encode()})
    store.put({f"{folder}/{name}": content for name, content in files.items()})
    store.put({f"{folder}/{SUMMARY}": text})
    if "sample" not in summary or not any(summaries(store)):  # a trial does not displace real results
        store.put({"latest.json": text})


def summaries(store: Store, runs: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
    """Of these runs or else all, from the newest. Trials, copies and what is no summary are left out."""
    paths = [f"runs/{run}/{SUMMARY}" for run in reversed(store.names("runs") if runs is None else runs)]
    for start in range(0, len(paths), _FETCHED):
        for path, content in store.get(paths[start : start + _FETCHED]).items():
            summary = parse(content)
            if path == f"runs/{summary.get('run')}/{SUMMARY}" and "sample" not in summary:
                yield summary
