"""The comparisons that each probe of a result row attempted, and those that gave a score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.failures import IMPOSTOR, Attempts
from faceflow.studies.statistics.run import FACTORS, RANKING_COMMITTEES, Row

if TYPE_CHECKING:
    import xarray as xr


def attempts_of(row: Row, distance: Array | None) -> Attempts:
    """`distance` is the row's matrix, where the run keeps it. Otherwise the run is one `with_counts`."""
    run = row.run
    if distance is None:
        scored = np.stack([run[name][row.index] for name in ("scored_genuine", "scored_impostors")])
    else:
        done = ~np.isnan(distance)
        scored = np.stack([(done & ~run.is_impostor).sum(1), (done & run.is_impostor).sum(1)])
    return Attempts(run.probe_subject, row.failure > 0, *_planned(run.dataset, row.index[:2]), scored)


def _planned(dataset: xr.Dataset, setup: tuple[int, ...]) -> tuple[Array, Array]:
    """Each probe's attempted and possible comparisons, for one recognizer and source of eyes."""
    usable, enrolled = (dataset.variables[f"{side}_failure"][setup].values == 0 for side in ("probe", "gallery"))
    probe, entry = dataset["genuine_probe"].values, dataset["genuine_entry"].values
    compared = dataset["compared"].values if "compared" in dataset else None

    def among(entries: Array, stored: str) -> Array:
        genuine = np.bincount(probe[entries[entry]], minlength=len(usable))
        every = entries.sum() if compared is None else compared[:, entries].sum(1)
        if stored in dataset:
            every = dataset[stored].values
        return np.stack([genuine, every - genuine])

    return among(np.ones_like(enrolled), "entries_met"), among(enrolled, "enrolled_entries_met") * usable


def with_counts(dataset: xr.Dataset) -> xr.Dataset:
    """Give a large run of an earlier release its counts by probe.

    It has only the total of its scored impostors, so those that failed are shared out evenly.
    """
    if "impostor_count" not in dataset or "scored_impostors" in dataset:
        return dataset
    if "compared" in dataset.attrs:
        dataset = _with_entries_met(dataset)
    probe, ran = dataset["genuine_probe"].values, dataset["ran"].values
    totals, done = dataset["impostor_count"].values.sum(-1), ~np.isnan(dataset["genuine"].values)
    names = dataset["committee"].values.tolist()
    scored = np.zeros((2, *ran.shape, dataset.sizes["probe"]))
    for recognizer, eyes, committee in np.argwhere(ran).tolist():
        counts = possible = _planned(dataset, (recognizer, eyes))[1]
        name = "nearest" if names[committee] in RANKING_COMMITTEES else names[committee]
        if name in names and ran[source := (recognizer, eyes, names.index(name))]:
            impostors = possible[IMPOSTOR] * (totals[source] / max(possible[IMPOSTOR].sum(), 1))
            counts = np.stack([np.bincount(probe[done[source]], minlength=len(impostors)), impostors])
        scored[:, recognizer, eyes, committee] = counts
    dimensions = (*FACTORS, "probe")
    return dataset.assign(scored_genuine=(dimensions, scored[0]), scored_impostors=(dimensions, scored[1]))


def _with_entries_met(dataset: xr.Dataset) -> xr.Dataset:
    """A score file need not hold every pair. Where images failed too, its failed impostors are put down to them."""
    usable, enrolled = (dataset[f"{side}_failure"].values[0, 0] == 0 for side in ("probe", "gallery"))
    probe, entry = dataset["genuine_probe"].values, dataset["genuine_entry"].values
    mates, enrolled_mates = (np.bincount(own, minlength=len(usable)) for own in (probe, probe[enrolled[entry]]))
    attempted = possible = np.full(len(usable), (dataset.attrs["compared"] - len(probe)) / len(usable))
    if not (usable.all() and enrolled.all()):
        possible = usable * (dataset["impostor_count"].values.sum() / max(usable.sum(), 1))
    return dataset.assign(
        entries_met=("probe", mates + attempted), enrolled_entries_met=("probe", enrolled_mates + possible)
    )


def in_words(row: Mapping[str, Any]) -> str:
    """What a row of summary.json lost, or nothing if all its failures are those of images."""
    if not row.get("unscored_comparisons"):
        return ""
    kinds = {"genuine": row["failed_genuine"], "impostor": row["failed_impostors"]}
    told = [f"{count:,} {kind} ({100 * row[f'{kind}_failure_rate']:.3g} %)" for kind, count in kinds.items() if count]
    return f"{' and '.join(told)} comparison{'s' * (row['failed_comparisons'] > 1)} failed"
