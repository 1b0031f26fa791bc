"""From the stored pairs to the study's part of summary.json, results.zarr and stimuli.zarr.

The summary's `components` has a row for each recognizer and case, with the `eigenvectors` that the held-out subjects
chose and their `held_out_eer`. `component_curves` has each row's ROC (`far`, `gar`) and its EER by eigenvector count.
`case_differences` are paired, `second` less `first`. `regions` gives each case's groups and size, and `protocol` counts
the teaching, held-out and test images. `landmark_error`, in eye distances, is null with marked landmarks.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import xarray as xr

from faceflow.arrays import Array, Arrays
from faceflow.engine.run import Run
from faceflow.metrics.verification import Scores
from faceflow.pipeline.all_pairs import Tiles
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.results.all_pairs import AllPairs, choose_threshold, with_matrix
from faceflow.results.breakdowns import breakdowns
from faceflow.results.groupings import common_groupings
from faceflow.results.rates import number
from faceflow.results.result_set import Outcome, Row
from faceflow.studies.components.protocol import FOLDS, MOST_HELD_OUT_IMAGES, folds_of, some_subjects
from faceflow.studies.components.recognizing import Take, eigenvector_curves
from faceflow.studies.components.regions import Regions
from faceflow.studies.statistics.differences import all_differences


def gather(
    run: Run, inputs: Inputs, regions: Regions, kept: Array | None, held_out: Sequence[Tiles], test: Sequence[Tiles]
) -> tuple[dict[str, xr.Dataset], list[float | None]]:
    """The datasets with their thresholds, and each row's held-out EER. `test` covers the `kept` images, or else all.

    The tiles go through the result rows. Without held-out ones, thresholds are cross-fitted over the test subjects.
    """
    chosen = [choose_threshold(tiles.matrix(run), regions.held_out.faces.subjects) for tiles in held_out]
    chosen = chosen or [(np.float32(np.nan), None)] * len(test)
    datasets = _datasets(run, list(inputs.recognizers), regions, kept, test, [threshold for threshold, _ in chosen])
    if not held_out:
        datasets["results"] = _cross_fitted(datasets["results"], inputs.experiment.seed)
    return datasets, [eer for _, eer in chosen]


def aggregate(
    run: Run, inputs: Inputs, regions: Regions, takes: Sequence[Take], dataset: xr.Dataset, eers: Sequence[float | None]
) -> dict[str, Any]:
    faces, layout, experiment = regions.test.faces, regions.layout, inputs.experiment
    plotted = faces.usable[some_subjects(faces.subjects[faces.usable], MOST_HELD_OUT_IMAGES)]
    curves = eigenvector_curves(run, takes, regions.test, plotted)

    results = AllPairs(dataset, experiment.statistics, experiment.seed)
    rows, lines, by_group, estimates, groupings = [], [], [], [], common_groupings(results)
    by_region: dict[str, dict[Row, Outcome]] = defaultdict(dict)
    for row, take, curve, held_out_eer in zip(results.rows, takes, curves, eers, strict=True):
        key, measured = row.key | {"case": layout.regions[take.case].name}, results.measure(row)
        learnt = {"held_out_eer": held_out_eer, "eigenvectors": int(curve["chosen"]) if curve else None}
        rows.append(measured.summary() | key | learnt)
        lines.append(key | _curves(measured.scores, curve))
        by_group += [{**breakdown, **key} for breakdown in breakdowns(measured, groupings)]
        estimates.append((key, measured.estimates))
        by_region[row.key["case"]][row] = measured.outcome(rows[-1])
        del measured  # before the next row's distances are loaded
    differences = [
        {"recognizer": one["recognizer"], "first": one["case"], "second": other["case"], "rate": rate}
        | results.bootstrap.difference(first[rate], second[rate])._asdict()
        for (one, first), (other, second) in combinations(estimates, 2)
        for rate in ("eer", "accuracy")
        if one["recognizer"] == other["recognizer"] and rate in first and rate in second
    ]
    return {
        "components": rows,
        "scales": {row["recognizer"]: take.model.create().score_scale for row, take in zip(rows, takes, strict=True)},
        "component_curves": lines,
        "case_differences": differences,
        "differences": [one for own in by_region.values() for one in all_differences(own)],  # between recognizers
        "breakdowns": by_group,
        "confidence": experiment.statistics.confidence,
        "regions": [
            {
                "case": region.name,
                "label": region.label,
                "groups": list(region.groups),
                "width": width,
                "height": height,
            }
            for region, (width, height) in zip(layout.regions, layout.sizes, strict=True)
        ],
        "protocol": {name: _census(getattr(regions, name).faces) for name in ("teaching", "held_out", "test")},
        "curve_images": len(plotted),
    } | ({"kept_images": dataset.sizes["kept"]} if results.is_binned else {})


def _datasets(
    run: Run,
    recognizers: list[str],
    regions: Regions,
    kept: Array | None,
    test: Sequence[Tiles],
    thresholds: list[np.float32],
) -> dict[str, xr.Dataset]:
    faces, layout = regions.test.faces, regions.layout
    shown, cuts = regions.test if kept is None else regions.test.take(kept)
    rows, groups = (len(recognizers), len(layout.regions)), faces.images.manifest.groups
    distance = np.empty((len(test), len(shown), len(shown)), np.float32)
    for matrix, tiles in zip(distance, test, strict=True):
        matrix[...] = tiles.matrix(run)
    cases = np.array([str(region.name) for region in layout.regions], object)
    name, side = ("distance", "image") if kept is None else ("kept_distance", "kept")
    results = xr.Dataset(
        {
            name: (("recognizer", "case", side, "other"), distance.reshape(*rows, len(shown), len(shown))),
            "threshold": (("recognizer", "case"), np.reshape(thresholds, rows)),
            "failed": ("image", faces.failures != b""),
            "failure": ("image", np.array([reason.decode() for reason in faces.failures], object)),
            "landmarks": (("image", "point", "xy"), faces.landmarks),
            "image_group": (("group", "image"), groups.iloc[faces.rows].to_numpy(object).T),
        },
        {"case": cases, "image": faces.names}
        | {"recognizer": np.array(recognizers, object), "other": shown.names, "group": groups.columns.to_numpy(object)}
        | {"subject": ("image", faces.subjects)}
        | ({} if kept is None else {"kept_image": ("kept", kept.astype(np.int32))}),
    )
    axes = {"case": cases, "image": shown.names}
    stimuli = xr.Dataset({"stimulus": (("case", "image", "y", "x"), layout.stimuli(cuts))}, axes)
    return {"results": results, "stimuli": stimuli}


def _cross_fitted(results: xr.Dataset, seed: int) -> xr.Dataset:
    """With a threshold for each two folds of subjects, which is chosen on the pairs among all the others."""
    every = results.assign(fold=("image", folds_of(results["subject"].values, seed)))
    fold, distance, names = (with_matrix(every)[name].values for name in ("fold", "distance", "subject"))
    subjects = np.unique(names, return_inverse=True)[1]
    thresholds = np.full((*distance.shape[:2], FOLDS, FOLDS), np.nan, np.float32)
    for first, second in combinations_with_replacement(range(FOLDS), 2):
        rest = np.flatnonzero((fold != first) & (fold != second))
        rest = rest[some_subjects(names[rest], MOST_HELD_OUT_IMAGES)] if len(rest) else rest
        for row in np.ndindex(distance.shape[:2]):
            chosen, _ = choose_threshold(distance[row][np.ix_(rest, rest)], subjects[rest])
            thresholds[row][first, second] = thresholds[row][second, first] = chosen
    by_folds = ("recognizer", "case", "first_fold", "second_fold")
    return every.assign(fold_threshold=(by_folds, thresholds))


def _curves(scores: Scores, by_count: Arrays | None) -> dict[str, Any]:
    _, fmr, fnmr = scores.roc()
    curves: dict[str, Any] = {"far": fmr.tolist(), "gar": (1 - fnmr).tolist()}
    if by_count:
        curves["eigenvectors"] = by_count["counts"].tolist()
        curves |= {f"{name}_eer": [*map(number, by_count[name])] for name in ("held_out", "test")}
    return curves


def _census(faces: Located) -> dict[str, object]:
    failures = Counter(reason.decode() for reason in sorted(faces.failures) if reason)
    return {"images": len(faces), "subjects": len(set(faces.subjects)), "failures": dict(failures)}
