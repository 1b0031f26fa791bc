"""The analyses of Min, Bowyer and Flynn: localisation error, time lapse, rank changes and extremity."""

import numpy as np

from faceflow.arrays import Array
from faceflow.studies.statistics.run import Row, Run, single_of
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


def eye_errors(run: Run, eyes: int) -> tuple[Array, Array] | None:
    """Each eye's error in pixels (probes, 2) and the marked eye distance (probes,); None for the marks themselves."""
    if "probe_points" not in run.dataset or run["probe_eyes"][eyes] == "marked":
        return None
    marked = run["marked_points"].astype(np.float64)
    apart = np.linalg.norm(marked[:, 0] - marked[:, 1], axis=1)
    apart[apart == 0] = np.nan
    errors = np.linalg.norm(run["probe_points"][eyes] - marked, axis=2)
    errors[np.isnan(apart)] = np.nan
    return errors, apart


def localisation(run: Run) -> list[Localisation]:
    found = []
    for eyes, name in enumerate(run["eyes"].tolist()):
        if measured := eye_errors(run, eyes):
            errors, apart = measured
            found.append(
                Localisation(
                    eyes=name,
                    probes=int(np.isfinite(run["probe_points"][eyes]).all(axis=(1, 2)).sum()),
                    pixels=spread(errors),
                    eye_distances=spread(errors / apart[:, None]),
                    mean_eye_distance=spread(apart)["mean"],
                    guessed_eyes=int(run["guessed_eyes"][eyes].sum()),
                    several_faces=int((run["faces_seen"][eyes] > 1).sum()),
                )
            )
    return found


def time_lapse(run: Run) -> Spread | None:
    days = spread(run["lapse_days"]) if "lapse_days" in run.dataset else None
    return days if days and days["count"] else None


def rank_changes(rows: list[Row]) -> list[RankChange]:
    """A mated probe that failed has no rank before or after, and counts as unchanged."""
    changes = []
    for row in rows:
        if single := single_of(row, rows):
            gain = np.where((row.rank > 0) & (single.rank > 0), single.rank - row.rank, 0)[row.run.mated]
            improved, degraded = gain[gain > 0], -gain[gain < 0]
            changes.append(
                RankChange(
                    **row.key,
                    improved=len(improved),
                    improved_amount=float(improved.mean()) if len(improved) else None,
                    degraded=len(degraded),
                    degraded_amount=float(degraded.mean()) if len(degraded) else None,
                    unchanged=int((gain == 0).sum()),
                )
            )
    return changes


def extremity(run: Run, rows: list[Row]) -> list[Extremity]:
    if "extremity" not in run.dataset or not np.isfinite(values := run["extremity"]).any():
        return []
    edges = _edges(values[np.isfinite(values)])
    return [
        Extremity(
            **row.key,
            right=spread(values[row.index][row.rank == 1], edges),
            wrong=spread(values[row.index][row.rank > 1], edges),
        )
        for row in rows
        if np.isfinite(values[row.index]).any()
    ]
