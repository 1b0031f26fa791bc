"""Error against discard of result rows: summary.json's "discard", by the manifest's qualities and the locator's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.metrics.counting import places_of, take
from faceflow.metrics.discard import DiscardCurve
from faceflow.pipeline.bench import Bench, Lane
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.quality import quality_columns
from faceflow.results.rates import number
from faceflow.results.result_set import ResultSet, Row
from faceflow.results.schema import Interval, RowKey
from faceflow.results.searches import Searches

CONFIDENCE = "locator confidence"  # no column's name has a space
SHOWN = 0.5  # the share of pairs to which a curve is kept


class Discard(RowKey):
    """Of the mated pairs that have a score and a quality. Areas run to `metrics.discard.LIMIT`."""

    quality: str
    lower_is_better: bool
    sides: list[str]  # whose qualities count: "probe", "gallery" or both
    pooled: int  # how many result rows gave their pairs
    threshold: float  # a distance
    pairs: int
    errors: int
    failed: int  # left out for want of a score
    unrated: int  # left out for want of a quality
    area: float
    area_interval: Interval
    random_area: float
    ideal_area: float
    saving: float | None  # 1 - area / random_area
    saving_interval: Interval
    discarded: list[float]  # the curve's steps, thinned
    fnmr: list[float]
    worst_kept: list[float | None]  # the quality at each step


class Rated(NamedTuple):
    """A result row with the quality of each probe and gallery image. NaN is missing; a side without any is ignored."""

    row: Row
    probes: Array
    gallery: Array


def error_against_discard(
    results: ResultSet, rated: Sequence[Rated], threshold: float, name: str = CONFIDENCE, lower_is_better: bool = False
) -> Discard | None:
    """The rows' mated pairs, pooled, under the factors that they share. None if no pair has a score and a quality.

    A pair has the worse quality of its two images, and is left out if a side that counts has none.
    """
    sign = -1 if lower_is_better else 1
    sides = {
        side: np.stack(own) * sign
        for side, own in (("probe", [one.probes for one in rated]), ("gallery", [one.gallery for one in rated]))
        if not all(np.isnan(values).all() for values in own)
    }
    if not sides:
        return None
    distance, images, subject = _mated(results, [one.row for one in rated])
    quality = np.minimum.reduce([take(own, images[side]) for side, own in sides.items()])
    scored = ~np.isnan(distance)
    if not (known := scored & ~np.isnan(quality)).any():
        return None
    curve = DiscardCurve(quality[known], wrong := distance[known] > np.float64(threshold))
    intervals = curve.intervals(results.bootstrap, np.broadcast_to(subject, known.shape)[known])
    steps = [at for at in curve.thinned.tolist() if curve.discarded[at] <= SHOWN]
    key = {
        factor: value
        for factor, value in rated[0].row.key.items()
        if all(value == one.row.key[factor] for one in rated)
    }
    return {  # type: ignore[return-value]
        **key,
        "quality": name,
        "lower_is_better": lower_is_better,
        "sides": [*sides],
        "pooled": len(rated),
        "threshold": threshold,
        "pairs": len(wrong),
        "errors": int(wrong.sum()),
        "failed": int((~scored).sum()),
        "unrated": int(scored.sum()) - len(wrong),
        "area": curve.area,
        "area_interval": intervals.area,
        "random_area": curve.random_area,
        "ideal_area": curve.ideal_area,
        "saving": curve.saving,
        "saving_interval": intervals.saving,
        "discarded": [float(f"{share:.6g}") for share in curve.discarded[steps]],
        "fnmr": [float(f"{share:.6g}") for share in curve.error[steps]],
        "worst_kept": [number(sign * float(value)) for value in curve.least_kept[steps]],
    }


def _mated(results: ResultSet, rows: Sequence[Row]) -> tuple[Array, dict[str, Array], Array]:
    """The mated pairs' distances (rows, pairs), their image on each side, and their subjects."""
    if isinstance(results, ListedPairs):
        tests = places_of(results["same"])
        probe, entry = results["pair_probe"][tests], results["pair_entry"][tests]
        distances = [results["pair_distance"][row.index][tests] for row in rows]
    else:
        tests, entry = (probe := results["genuine_probe"]), results["genuine_entry"]
        distances = [results["genuine"][row.index] for row in rows]
    return np.stack(distances), {"probe": probe, "gallery": entry}, results.probe_subject[tests]


def confidences(lane: Lane) -> tuple[Array, Array]:
    """Of its probes and its gallery, where one locator found both: another has another scale. Marks are sure."""
    condition, probes, gallery = lane.condition, lane.probes.confidence, lane.gallery.faces.confidence
    is_shared = condition.probe_source in (condition.gallery_source, condition.unmarked_source)
    if not is_shared or np.isnan(probes).all() or np.isnan(gallery).all():
        return probes, np.full(len(gallery), np.nan)
    return probes, np.where(np.isnan(gallery), np.inf, gallery)


def discards(bench: Bench, dataset: xr.Dataset, summaries: Sequence[Mapping[str, Any]]) -> list[Discard]:
    """For each result row at its working threshold, and each quality. A template has no one confidence."""
    inputs, found = bench.inputs, []
    experiment, roles, columns = inputs.experiment, inputs.roles, quality_columns(inputs)
    results = (ListedPairs if roles.pairs else Searches)(dataset, experiment.statistics, experiment.seed)
    for row, summary in zip(results.rows, summaries, strict=True):
        if (threshold := (summary["working"] or {}).get("threshold")) is None:
            continue
        for name, lower_is_better, values in columns:
            rated = Rated(row, values[roles.probes], values[roles.gallery])
            found.append(error_against_discard(results, [rated], threshold, name, lower_is_better))
        if not inputs.manifest.templates:
            lane = bench.lanes[row.index[0] * len(inputs.conditions) + row.index[1]]
            found.append(error_against_discard(results, [Rated(row, *confidences(lane))], threshold))
    return [one for one in found if one]
