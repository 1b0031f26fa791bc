"""From the stored pairs to the study's part of summary.json, results.zarr and stimuli.zarr."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from faceflow.arrays import Array, Arrays
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.experiment.settings import Experiment
from faceflow.studies.components import rates
from faceflow.studies.components.faces import Faces, Layout
from faceflow.studies.components.scoring import Tiles
from faceflow.studies.images import Images


def aggregate(
    run: Run,
    experiment: Experiment,
    images: Images,
    layout: Layout,
    tiles: Mapping[str, tuple[Tiles, Tiles]],
    curves: Mapping[str, list[Arrays]],
    held_out: Faces,
    test: Faces,
    cuts: Sequence[Array],
) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """`tiles` (held out, test) and the eigenvector `curves` go by recognizer; `cuts` are the test faces'."""
    settings, seed, cases = experiment.statistics, experiment.seed, [region.name for region in layout.regions]
    subjects = [np.unique(images.subjects[faces.rows], return_inverse=True)[1] for faces in (held_out, test)]
    jobs = []
    for both, place in product(tiles.values(), range(len(cases))):
        blocks = [*both[0].blocks, *both[1].blocks]
        key = fingerprint(blocks, [one.parts for one in both], subjects, place, settings.model_dump(), seed)
        call = Call(rates.measure, (place, *zip(both, subjects, strict=True), settings, seed))
        jobs.append(Job(key, call, parents=blocks))
    measured = dict(zip(product(tiles, cases), run.read(run.compute("region-rates", jobs)), strict=True))

    bootstrap = rates.bootstrap_of(subjects[1], settings, seed)
    summary: dict[str, Any] = {"components": [], "component_curves": [], "case_differences": []}
    summary["regions"] = [
        {"case": region.name, "label": region.label, "groups": list(region.groups), "width": width, "height": height}
        for region, (width, height) in zip(layout.regions, layout.sizes, strict=True)
    ]
    for (label, case), found in measured.items():
        row, curve = {"recognizer": label, "case": case}, curves[label][cases.index(case)] if label in curves else None
        chosen = {"eigenvectors": int(curve["chosen"]) if curve else None}
        summary["components"].append(row | rates.result_row(found, bootstrap, subjects[1]) | chosen)
        summary["component_curves"].append(row | _curves(found, curve))
    for label in tiles:
        own = {case: measured[label, case] for case in cases}
        summary["case_differences"] += [{"recognizer": label} | row for row in rates.differences(own, bootstrap)]

    distance = np.empty((len(tiles), len(cases), len(test.rows), len(test.rows)), np.float32)
    for matrices, (_, own_tiles) in zip(distance, tiles.values(), strict=True):
        own_tiles.fill(matrices, run.read(own_tiles.blocks))
    thresholds = np.reshape([found["threshold"] for found in measured.values()], distance.shape[:2])
    names, groups = images.manifest.table["image"].to_numpy(object)[test.rows], images.manifest.groups
    axes = {"case": np.array([str(case) for case in cases], object), "image": names}
    results = xr.Dataset(
        {
            "distance": (("recognizer", "case", "image", "other"), distance),
            "threshold": (("recognizer", "case"), thresholds),
            "failed": ("image", test.failures != b""),
            "failure": ("image", np.array([reason.decode() for reason in test.failures], object)),
            "landmarks": (("image", "point", "xy"), test.landmarks),
            "image_group": (("group", "image"), groups.iloc[test.rows].to_numpy(object).T),
        },
        axes
        | {"recognizer": np.array(list(tiles), object), "other": names, "group": groups.columns.to_numpy(object)}
        | {"subject": ("image", images.subjects[test.rows])},
    )
    stimuli = xr.Dataset({"stimulus": (("case", "image", "y", "x"), layout.stimuli(cuts))}, axes)
    return summary, {"results": results, "stimuli": stimuli}


def _curves(measured: Arrays, by_count: Arrays | None) -> dict[str, Any]:
    _, fmr, fnmr = measured["roc"]
    curves: dict[str, Any] = {"far": fmr.tolist(), "gar": (1 - fnmr).tolist()}
    if by_count:
        curves["eigenvectors"] = by_count["counts"].tolist()
        curves |= {f"{name}_eer": [*map(rates.number, by_count[name])] for name in ("held_out", "test")}
    return curves
