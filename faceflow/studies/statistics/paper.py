"""The analyses of Min, Bowyer and Flynn: localisation error, time lapse, rank changes and extremity."""

import numpy as np

from faceflow.arrays import Array
from faceflow.results.groupings import Grouping, by_range
from faceflow.results.searches import Searches
from faceflow.studies.statistics.schema import Extremity, Localisation, RankChange, Spread

_BINS = 24


def spread(values: Array, edges: Array | None = None) -> Spread:
    """Of the finite ones among `values`."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return Spread(count=0, mean=None, sd=None, median=None, min=None, max=None, edges=[], counts=[])
    counts, edges = np.histogram(values, _edges(values) if edges is None else edges)
    return Spread(
        count=len(values),
        mean=float(values.mean()),
        sd=float(values.std(ddof=1)) if len(values) > 1 else None,
        median=float(np.median(values)),
        min=float(values.min()),
        max=float(values.max()),
        edges=edges.tolist(),
        counts=counts.tolist(),
    )


def _edges(values: Array) -> Array:
    least, most = float(values.min()), float(values.max())
    margin = 0.5 if np.isclose(least, most) else 0.0
    return np.linspace(least - margin, most + margin, _BINS + 1)


def eye_errors(results: Searches, eyes: int) -> tuple[Array, Array] | None:
    """Each eye's error in pixels (probes, 2) and the marked eye distance (probes,); None if none were located."""
    if "probe_points" not in results.dataset or results["probe_eyes"][eyes] in ("marked", "aligned", "given"):
        return None
    marked = results["marked_points"].astype(np.float64)
    apart = np.linalg.norm(marked[:, 0] - marked[:, 1], axis=1)
    apart[apart == 0] = np.nan
    errors = np.linalg.norm(results["probe_points"][eyes] - marked, axis=2)
    errors[np.isnan(apart)] = np.nan
    return errors, apart


def localisation_groupings(results: Searches, eyes: int) -> list[Grouping]:
    """By the mean error of the two eyes, where it is known."""
    if not (measured := eye_errors(results, eyes)):
        return []
    errors = 100 * measured[0].mean(axis=1) / measured[1]
    return by_range(results, "localisation error", "localisation", errors, " % of eye distance")


def localisation(results: Searches) -> list[Localisation]:
    found = []
    for eyes, name in enumerate(results["eyes"].tolist()):
        if measured := eye_errors(results, eyes):
            errors, apart = measured
            found.append(
                Localisation(
                    eyes=name,
                    probes=int(np.isfinite(results["probe_points"][eyes]).all(axis=(1, 2)).sum()),
                    pixels=spread(errors),
                    eye_distances=spread(errors / apart[:, None]),
                    mean_eye_distance=spread(apart)["mean"],
                    guessed_eyes=int(results["guessed_eyes"][eyes].sum()),
                    several_faces=int((results["faces_seen"][eyes] > 1).sum()),
                )
            )
    return found


def time_lapse(results: Searches) -> Spread | None:
    days = spread(results["lapse_days"]) if "lapse_days" in results.dataset else None
    return days if days and days["count"] else None


def rank_changes(results: Searches) -> list[RankChange]:
    """A mated probe that failed has no rank before or after, and counts as unchanged."""
    changes, singles = [], {row.index[:2]: row for row in results.rows if row.key["committee"] == "single"}
    for row in results.rows:
        if (single := singles.get(row.index[:2], row)) is not row:
            before, after = results["rank"][single.index], results["rank"][row.index]
            gain = np.where((before > 0) & (after > 0), before - after, 0)[results.mated]
            improved, degraded = gain[gain > 0], -gain[gain < 0]
            changes.append(
                RankChange(
                    **row.search_key,
                    improved=len(improved),
                    improved_amount=float(improved.mean()) if len(improved) else None,
                    degraded=len(degraded),
                    degraded_amount=float(degraded.mean()) if len(degraded) else None,
                    unchanged=int((gain == 0).sum()),
                )
            )
    return changes


def extremity(results: Searches) -> list[Extremity]:
    if "extremity" not in results.dataset or not np.isfinite(values := results["extremity"]).any():
        return []
    edges = _edges(values[np.isfinite(values)])
    return [
        Extremity(
            **row.search_key,
            right=spread(values[row.index][results["rank"][row.index] == 1], edges),
            wrong=spread(values[row.index][results["rank"][row.index] > 1], edges),
        )
        for row in results.rows
        if np.isfinite(values[row.index]).any()
    ]
