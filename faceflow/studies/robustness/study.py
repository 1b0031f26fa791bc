"""The robustness study: a clean search, then the same under poor captures, then the levels at which it breaks."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.axes import CLEAN, DEGRADED
from faceflow.experiment.settings import Experiment
from faceflow.experiment.statistics import THRESHOLD_SETTINGS
from faceflow.pipeline.bench import prepare, read
from faceflow.pipeline.capturing import captures_of, pictures_located
from faceflow.pipeline.inputs import FACE_SETTINGS, read_inputs, usual_roles
from faceflow.pipeline.timing import scaled_seconds
from faceflow.results.cutting import CUTS, cuts_record
from faceflow.results.measurement import Measurement
from faceflow.results.rates import FACTORS
from faceflow.results.result_set import ResultSet
from faceflow.results.searches import probe_table
from faceflow.studies.pair_lists import MOST_TABLED, listed_roles, pairs_fingerprint
from faceflow.studies.plan import Findings, Plan
from faceflow.studies.robustness import outputs, pictures
from faceflow.studies.robustness.design import Design
from faceflow.studies.robustness.losses import Baseline, Losses
from faceflow.studies.robustness.rig import Exposed, Exposure, Rig
from faceflow.studies.robustness.schema import RobustnessSummary
from faceflow.studies.searches import chosen_grids, conclude, describe_grids, identify

USES = (
    *(*FACE_SETTINGS, "robustness", "pairs", "gallery_eyes", "probes", "committees", *THRESHOLD_SETTINGS),
    *("perturbation.points", "perturbation.window", "perturbation.window_pixels", "perturbation.k"),
    *("perturbation.search", "storage.matrix_pairs", "storage.candidates", "statistics.quality"),
)
MATRIX_PAIRS = 500_000  # a quarter of the usual limit, since each condition has a matrix


def plan(experiment: Experiment, sample: int | None) -> Plan:
    storage, settings = experiment.storage, experiment.robustness
    if storage.matrix_pairs is None and not experiment.pairs:
        storage = storage.model_copy(update={"matrix_pairs": MATRIX_PAIRS})
    experiment = experiment.model_copy(update={"committees": experiment.committees or ("single",), "storage": storage})
    captures, inputs = (
        captures_of(experiment),
        read_inputs(experiment, sample, listed_roles if experiment.pairs else usual_roles),
    )
    if experiment.pairs and settings.rate == "rank1":
        raise InputError('A pair list ranks nothing. Remove rate = "rank1" under [robustness].')
    if CLEAN not in settings.located and not any(one.probe_source in inputs.locators for one in inputs.conditions):
        raise InputError(f'[robustness] located = "{DEGRADED}" needs a locator among the eyes, such as "yunet".')
    roles, subjects = inputs.roles, inputs.subjects
    if not roles.pairs and set(subjects[roles.probes]).isdisjoint(subjects[roles.gallery]):
        raise InputError(f"No probe in {experiment.manifest} has its subject in the gallery, so nothing can be lost.")
    if missing := [problem for model in captures.plugins for problem in model.missing_files()]:
        raise InputError("\n".join(missing))
    design = Design(inputs, chosen_grids(inputs), captures)
    return replace(
        Plan.of(inputs, design.rows, design.cost(), partial(_perform, design)), more_plugins=captures.plugins
    )


def _perform(design: Design, run: Run) -> Findings:
    design = replace(design, captures=design.captures.with_files(run))
    inputs, settings = design.inputs, design.inputs.experiment.robustness
    bench = prepare(run, inputs, run.stage("read", read, run, inputs))
    rig = Rig(run, bench, design.grids, run.stage("match", identify, run, bench, design.grids))
    rate = settings.rate or ("frr" if inputs.roles.pairs else "rank1")
    losses, clean_rows = run.stage("aggregate", _clean, rig, rate)
    conditions = design.conditions
    wanted = [
        Exposure(at, name, picture, capture)
        for at, lane in enumerate(bench.lanes)
        for name, capture in conditions.items()
        for picture in pictures_located(inputs, lane.condition)
    ]
    cover = losses.sliding_cover(design.map_places) if design.map_places else None
    exposed = rig.expose(wanted + (cover.exposures if cover else []))  # together, to decode each probe once for both
    maps = losses.cover_maps(cover, exposed[len(wanted) :]) if cover else []
    del exposed[len(wanted) :]
    results = run.stage("aggregate", _at_clean_thresholds, rig, losses, exposed)
    axis_of = {name: axis for name, (axis, _) in design.levels.items()}
    with outputs.describing(results, axis_of, rate) as described:
        points = losses.breaking_points(design.captures, results)
        summary, means, overall = run.stage("aggregate", described)
    summary["discard"] = run.stage("aggregate", outputs.discard, bench, results, exposed, losses.clean, clean_rows)
    usual = iter(clean_rows)
    for row in (row for row in summary["results"] if row["condition"] == CLEAN):
        row |= {key: value for key, value in next(usual).items() if key in ("working", "search")}
    summary["robustness"] = RobustnessSummary(
        rate=rate,
        tolerance=settings.tolerance,
        search=settings.search,
        axes=[
            {"name": axis.name, "unit": axis.unit, "harmless": axis.harmless, "levels": [*axis.levels]}
            for axis in design.captures.axes.values()
        ],
        conditions=[
            {"name": name, "axis": axis_of.get(name), "levels": dict(capture.levels)}
            for name, capture in conditions.items()
        ],
        breaking_points=points,
        means=means,
        overall=overall,
        maps=maps,
        faces=rig.faces,
    )
    files = {CUTS: cuts_record(bench, rig.shootings([*rig.clean, *exposed]))}
    return _findings(
        design,
        rig,
        Findings({"results": clean_rows, "discard": []}, {"results": losses.clean.dataset}, files),
        results,
        summary,
    )


def _findings(design: Design, rig: Rig, clean: Findings, results: ResultSet, summary: dict[str, Any]) -> Findings:
    """Labels, failed images and embeddings are those of the clean pictures."""
    run, inputs, pairs = rig.run, design.inputs, design.inputs.roles.pairs
    clean.summary["grids"] = describe_grids(rig.bench, rig.found)
    if pairs:
        clean.summary["counts"] = {"pairs": len(pairs.same), "folds": len(np.unique(pairs.fold))}
        clean.summary.update(inputs={"pairs": pairs_fingerprint(rig.bench.images.digests, pairs)}, notes=pairs.notes)
    whole = conclude(run, rig.bench, clean, pictures.sheets(rig.bench, design.captures), rig.found)
    if inputs.trial:
        growth = len(inputs.trial.whole.probes) / len(inputs.roles.probes)
        whole.summary["sample"]["estimated_seconds"] = scaled_seconds(run, growth)
    if not pairs and len(results) * len(results.rows) <= MOST_TABLED:
        whole.files["probes.csv"] = run.stage("aggregate", lambda: spreadsheet_csv(probe_table(results.dataset)))
    return replace(whole, summary=whole.summary | summary, datasets={"results": results.dataset})


def _clean(rig: Rig, rate: str) -> tuple[Losses, list[dict[str, Any]]]:
    """With the clean rows of the summary."""
    results, baselines, rows = rig.results(rig.clean, by_condition=False), {}, []
    for row in results.rows:
        measured = cast("Measurement", results.measure(row))
        baselines[row.index[0] * len(results["eyes"]) + row.index[1], row.key["committee"]] = Baseline.of(
            measured, rate
        )
        rows.append(dict(measured.summary()))
    return Losses(rig, results, baselines), rows


def _at_clean_thresholds(rig: Rig, losses: Losses, exposed: list[Exposed]) -> ResultSet:
    results = rig.results([*rig.clean, *exposed])
    known = {base.row.label: base.threshold for base in losses.baselines.values()}
    thresholds = np.full(results["ran"].shape, np.nan)
    for row in results.rows:
        thresholds[row.index] = known["/".join(row.key[factor] for factor in FACTORS)]
    results.dataset["clean_threshold"] = FACTORS, thresholds
    return results
