"""What a sensitivity run adds to the results of a plain search: arrays, summary and pictures.

summary["sensitivity"] has the lattice's `errors`, in eye distances, and `rows` by recognizer and eyes. Each has
rank 1 on the `maps`, along the `curves` and under noise on the `points`, and its `tolerated` errors by kind.
`at_threshold` has the last three again for the FNMR at the working threshold, which the intervals take as fixed.
A result row gains the least tolerated error, as `tolerated_error` and `tolerated_error_at_threshold`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.faces.alignment import Crop, eye_distance, is_aligned
from faceflow.matching.forced_errors import CURVES, MAPS, POINTS, REACH, STEPS, ForcedErrors
from faceflow.pipeline.bench import Bench
from faceflow.results.forced_errors import ForcedSearches
from faceflow.results.searches import probe_table
from faceflow.results.views import Example, Sheet, View
from faceflow.studies.plan import Findings
from faceflow.studies.sensitivity.tolerance import Criterion, Ranked
from faceflow.studies.statistics.description import description

_SHOWN_STEPS = slice(None, None, 4)
_REPEATED = ("recognizer", "eyes", "probes", "mated", "failed", "failure_rate", "gallery_failed", "faces")


def every_pass(by_rank: Criterion, by_threshold: Criterion) -> list[Ranked]:
    """They share the lattice."""
    return [*by_rank.passes, *by_threshold.passes[1:]]


def aggregate(
    bench: Bench, dataset: xr.Dataset, criteria: Sequence[tuple[Criterion, Criterion]], strides: list[int]
) -> Findings:
    """`dataset` is the plain search's. The lists go through the lanes, each with rank 1 and the threshold."""
    coarse, experiment = [by_rank.passes[0] for by_rank, _ in criteria], bench.inputs.experiment
    settings, mated = experiment.sensitivity, dataset["mated"].values
    measured = [_by_rank(by_rank) for by_rank, _ in criteria]
    errors = (STEPS * settings.step).round(9)
    dataset = _with_errors(dataset, coarse, measured, strides, errors)
    summary: dict[str, Any] = dict(description(ForcedSearches(dataset, experiment.statistics, experiment.seed)))
    rows, crops = [], bench.crops
    for at, (row, lane) in enumerate(zip(summary["results"], bench.lanes, strict=True)):
        tolerated, points = measured[at]["tolerated"]["any"], lane.probes.points[lane.probes.usable]
        row |= {"faces": row["faces"] + sum(ranked.faces for ranked in every_pass(*criteria[at]))}
        row |= {"tolerated_error": tolerated and tolerated["estimate"]}
        apart = float(np.median(eye_distance(points))) if len(points) else None
        at_threshold = _at_threshold(criteria[at][1], row["working"])
        accepted = at_threshold and at_threshold["tolerated"]["any"]
        row |= {"tolerated_error_at_threshold": accepted and accepted["estimate"]}
        measured[at][POINTS]["fitted"] = _fitted(points, crops[lane.recognizer])
        rows.append(
            {key: row[key] for key in (*_REPEATED, "rank1", "rank1_interval")}
            | {"stride": strides[at], "eye_distance": apart, **measured[at], "at_threshold": at_threshold}
        )
    summary["sensitivity"] = {"errors": errors.tolist(), "tolerance": settings.tolerance, "ideal": settings.ideal}
    summary["sensitivity"]["rows"] = rows
    shares = [np.where(mated, (ranked.rank == 1).mean(1).round(4), np.nan) for ranked in coarse]
    table = probe_table(dataset).assign(share_at_rank1=np.concatenate(shares))
    return Findings(summary, {"results": dataset}, {"probes.csv": spreadsheet_csv(table)})


def _by_rank(criterion: Criterion) -> dict[str, Any]:
    """Maps are [y][x], of the measured cells only. A mate's distance is the mean over completed comparisons."""
    lattice, rank1 = criterion.passes[0], criterion.rates[0]
    members, distances = lattice.errors.members, lattice.mate_distance[criterion.mated]

    def mate_distance(kind: str) -> list[float | None]:
        known = [own[np.isfinite(own)] for own in distances[:, members[kind]].swapaxes(0, 1)]
        return [float(own.mean(dtype=np.float64)) if len(own) else None for own in known]

    curves = {kind: criterion.curve(kind) | {"mate_distance": mate_distance(kind)} for kind in (*CURVES, POINTS)}
    maps = {name: rank1[members[name]].tolist() for name in MAPS}
    return {"maps": maps, POINTS: curves.pop(POINTS), "curves": curves, "tolerated": criterion.tolerated()}


def _at_threshold(criterion: Criterion, working: dict[str, Any] | None) -> dict[str, Any] | None:
    if not working or not criterion.passes[0].pairs.any():
        return None
    return {
        **{key: working[key] for key in ("basis", "threshold")},
        "curves": {kind: criterion.curve(kind) for kind in CURVES},
        POINTS: criterion.curve(POINTS),
        "tolerated": criterion.tolerated(),
    }


def _fitted(points: Array, crop: Crop) -> int:
    """To how many points most of the faces' crops are fitted. An image that is a crop already has five nominal ones."""
    has_five = np.isfinite(points).all((1, 2)) & (len(crop.template) == 5)
    return 5 if 2 * np.count_nonzero(has_five | np.array([*map(is_aligned, points)], bool)) > len(points) else 2


def _with_errors(
    plain: xr.Dataset,
    coarse: Sequence[Ranked],
    measured: Sequence[dict[str, Any]],
    strides: Sequence[int],
    errors: Array,
) -> xr.Dataset:
    """Unmeasured cells hold NaN, and rank -1."""
    map_rank = np.full((len(coarse), plain.sizes["probe"], len(MAPS), len(STEPS), len(STEPS)), -1, np.int32)
    map_rank1 = np.full(map_rank[:, 0].shape, np.nan)
    for at, (ranked, stride) in enumerate(zip(coarse, strides, strict=True)):
        map_rank[at, ..., ::stride, ::stride] = ranked.rank[:, [ranked.errors.members[name] for name in MAPS]]
        map_rank1[at, :, ::stride, ::stride] = list(measured[at]["maps"].values())
    on_map, on_curve = ("map", "y", "x"), ("curve", "error")
    tolerated = [[one["estimate"] if one else np.nan for one in own["tolerated"].values()] for own in measured]
    by_lane: dict[str, tuple[tuple[str, ...], Any]] = {
        "map_rank1": (on_map, map_rank1),
        "curve_rank1": (on_curve, [[curve["rank1"] for curve in own["curves"].values()] for own in measured]),
        "points_rank1": (("deviation",), [own[POINTS]["rank1"] for own in measured]),
        "tolerated": (("kind",), tolerated),
        "map_rank": (("probe", *on_map), map_rank),
        "curve_rank": (("probe", *on_curve), [one.rank[:, [one.errors.members[c] for c in CURVES]] for one in coarse]),
    }
    lanes = plain["probe_failure"].shape[:2]
    variables = {
        name: (("recognizer", "eyes", *dimensions), np.reshape(values, (*lanes, *np.shape(values[0]))))
        for name, (dimensions, values) in by_lane.items()
    }
    texts = {"map": [*MAPS], "curve": CURVES, "kind": [*measured[0]["tolerated"]]}
    coords = {name: np.array(values, object) for name, values in texts.items()} | dict.fromkeys(
        ("x", "y", "error"), errors
    )
    return (
        plain.assign(variables)
        .assign(failed=plain["probe_failure"] > 0)
        .assign_coords(coords | {"deviation": errors[REACH:]})
    )


def examples(bench: Bench) -> list[Sheet]:
    """What each recognizer is shown of one probe: along each curve, with one eye going down, and at random errors."""
    probes, experiment = bench.lanes[0].probes, bench.inputs.experiment
    if not len(probes.usable):
        return []
    digests, step = bench.images.digests[probes.rows[probes.usable]], experiment.sensitivity.step
    probe = probes.take(probes.usable[[digests.argmin()]])
    (name,), (points,), errors = probe.names, probe.points, ForcedErrors.lattice(step, 1, experiment.seed)
    titles = ("Both eyes right", "Both eyes down", "Eyes apart", "Eyes turned clockwise", "The image's left eye down")
    lines = [*(errors.members[curve] for curve in CURVES), errors.members["eye1"][:, REACH]]
    signed = [f"{100 * step * steps:+.3g} %" if steps else "no error" for steps in STEPS[_SHOWN_STEPS]]
    shown = {title: (signed, line[_SHOWN_STEPS]) for title, line in zip(titles, lines, strict=True)}
    deviations = [f"SD {100 * step * steps:.3g} %" if steps else "no error" for steps in STEPS[REACH::2]]
    shown["Every point at random"] = deviations, errors.members[POINTS][::2, 0]
    caption = f"The probe {name} at some of the forced errors, which are in percent of the eye distance."

    def sheet(recognizer: str, crop: Crop) -> Sheet:
        moves = errors.moves_of(points, digests[digests.argmin()], crop).tolist()
        views = {
            title: [View(label, name, points, crop, moves[at], named=False) for label, at in zip(*own, strict=True)]
            for title, own in shown.items()
        }
        return Sheet(f"What {recognizer} is shown", caption, [Example(*one) for one in views.items()])

    return [sheet(*one) for one in bench.crops.items()]
