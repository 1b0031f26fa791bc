"""What a sensitivity run adds to the results of a plain search: arrays, summary and pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.faces.alignment import eye_distance
from faceflow.matching.forced_errors import CURVES, MAPS, REACH, STEPS, ForcedErrors
from faceflow.pipeline.bench import Bench
from faceflow.pipeline.searching import Found
from faceflow.results.exhibits import crops_of
from faceflow.results.forced_errors import ForcedSearches
from faceflow.results.gathering import gather
from faceflow.results.searches import probe_table
from faceflow.results.views import Example, Sheet, View
from faceflow.studies.plan import Findings
from faceflow.studies.sensitivity.tolerance import Ranked, Tolerances, measure
from faceflow.studies.statistics.description import description

_SHOWN_STEPS = slice(None, None, 4)
_REPEATED = ("recognizer", "eyes", "probes", "mated", "failed", "failure_rate", "gallery_failed", "faces")


def aggregate(bench: Bench, plain: list[Found], rounds: list[list[Ranked]], strides: list[int]) -> Findings:
    """Each list goes through the lanes. The first round is the lattice."""
    coarse, passes = rounds[0], list(zip(*rounds, strict=True))
    experiment, dataset = bench.inputs.experiment, gather(bench, plain)
    settings, mated, subjects = experiment.sensitivity, dataset["mated"].values, dataset["probe_subject"].values
    measured = [measure(own, mated, subjects, experiment) for own in passes]
    errors = (STEPS * settings.step).round(9)
    dataset = _with_errors(dataset, coarse, measured, strides, errors)
    summary: dict[str, Any] = dict(description(ForcedSearches(dataset, experiment.statistics, experiment.seed)))
    rows = []
    for at, (row, lane) in enumerate(zip(summary["results"], bench.lanes, strict=True)):
        tolerated, points = measured[at]["tolerated"]["any"], lane.probes.points[lane.probes.usable]
        row |= {"faces": row["faces"] + sum(ranked.faces for ranked in passes[at])}
        row |= {"tolerated_error": tolerated and tolerated["estimate"]}
        apart = float(np.median(eye_distance(points))) if len(points) else None
        rows.append(
            {key: row[key] for key in (*_REPEATED, "rank1", "rank1_interval")}
            | {"stride": strides[at], "eye_distance": apart, **measured[at]}
        )
    summary["sensitivity"] = {"errors": errors.tolist(), "tolerance": settings.tolerance, "ideal": settings.ideal}
    summary["sensitivity"]["rows"] = rows
    shares = [np.where(mated, (ranked.rank == 1).mean(1).round(4), np.nan) for ranked in coarse]
    table = probe_table(dataset).assign(share_at_rank1=np.concatenate(shares))
    return Findings(summary, {"results": dataset}, {"probes.csv": spreadsheet_csv(table)})


def _with_errors(
    plain: xr.Dataset, coarse: Sequence[Ranked], measured: Sequence[Tolerances], strides: Sequence[int], errors: Array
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
    return plain.assign(variables).assign(failed=plain["probe_failure"] > 0).assign_coords(coords)


def examples(bench: Bench) -> list[Sheet]:
    """What each recognizer is shown of one probe: along each curve, then with the left eye alone going down."""
    probes, step = bench.lanes[0].probes, bench.inputs.experiment.sensitivity.step
    if not len(probes.usable):
        return []
    probe = probes.take(probes.usable[[bench.images.digests[probes.rows[probes.usable]].argmin()]])
    (name,), (points,), errors = probe.names, probe.points, ForcedErrors.lattice(step, 1)
    lines = [*(errors.members[curve] for curve in CURVES), errors.members["eye1"][:, REACH]]
    moves = errors.moves(points)[np.array(lines)[:, _SHOWN_STEPS]].tolist()
    titles = ("Both eyes right", "Both eyes down", "Eyes apart", "Eyes turned clockwise", "The image's left eye down")
    labels = [f"{100 * step * steps:+.3g} %" if steps else "no error" for steps in STEPS[_SHOWN_STEPS]]
    caption = f"The probe {name} at some of the forced errors, which are in percent of the eye distance."
    return [
        Sheet(
            f"What {recognizer} is shown",
            caption,
            [
                Example(
                    title,
                    [
                        View(label, name, points, crop, move, named=False)
                        for label, move in zip(labels, own, strict=True)
                    ],
                )
                for title, own in zip(titles, moves, strict=True)
            ],
        )
        for recognizer, crop in crops_of(bench).items()
    ]
