"""The perturbation study: search the gallery for each probe at a grid of eye positions."""

from functools import partial

import numpy as np

from faceflow.datasets.long_tables import LONG, is_long
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.matching.grid import lattice
from faceflow.pipeline.bench import Bench, prepare, read
from faceflow.pipeline.crowds import enrol_crowd, widen
from faceflow.pipeline.eyes import EyeSources
from faceflow.pipeline.inputs import FACE_SETTINGS, Inputs, read_inputs
from faceflow.pipeline.searching import Found
from faceflow.results.gathering import gather
from faceflow.results.rates import FACTORS
from faceflow.results.searches import probe_table
from faceflow.studies.perturbation.examples import choose_examples
from faceflow.studies.perturbation.variations import Variations
from faceflow.studies.plan import Findings, Plan
from faceflow.studies.searches import (
    chosen_grids,
    conclude,
    describe_grids,
    identification_cost,
    identify,
    result_rows,
)
from faceflow.studies.statistics import describe

USES = (*FACE_SETTINGS, "gallery_eyes", "probes", "committees", "perturbation", "statistics", "storage", "templates")
MOST_KEPT_DISTANCES = 250_000_000


def plan(experiment: Experiment, sample: int | None) -> Plan:
    if long := is_long(experiment.manifest):
        _refuse_for_long(experiment, sample)
    inputs = read_inputs(experiment, sample, Variations.cast, long=long)
    grids, roles = chosen_grids(inputs), inputs.roles
    kept = len(roles.probes) * len(roles.gallery) * max(own.disturbance.size for own in grids.values()) * len(grids)
    if experiment.storage.every_perturbation and kept > MOST_KEPT_DISTANCES:
        raise InputError(
            f"[storage] every_perturbation would keep {kept:,} distances for each source of eyes, and the limit is "
            f"{MOST_KEPT_DISTANCES:,}. Turn it off, lower [perturbation] points, or use --sample."
        )
    variations, once = Variations.of(inputs, grids), identification_cost(inputs, grids)
    cost = sum(variations.costs(), once)
    return Plan.of(inputs, result_rows(inputs, grids), cost, partial(_perform, variations, cost.faces / once.faces))


def _refuse_for_long(experiment: Experiment, sample: int | None) -> None:
    """These need the whole gallery in one process."""
    searches = {experiment.perturbation_of(choice).search for choice in experiment.recognizers}
    asked = {
        "--sample": sample is not None,
        "recommend": experiment.recommend,
        "[templates]": experiment.templates.column,
        "[statistics] splits": experiment.statistics.splits,
        "[perturbation] tradeoff": experiment.perturbation.tradeoff,
        'search = "adaptive"': "adaptive" in searches,
        "[storage] every_perturbation": experiment.storage.every_perturbation,
    }
    if names := " or ".join(name for name, given in asked.items() if given):
        raise InputError(
            f"{experiment.manifest} has {LONG}, so the run cannot use {names}. "
            "Remove that, or use it on a part of the gallery."
        )


def _perform(variations: Variations, times: float, run: Run) -> Findings:
    inputs, grids = variations.inputs, variations.grids
    sources = run.stage("read", _read, run, inputs, variations)
    bench = prepare(run, inputs, sources)
    if inputs.crowd is not None:
        bench, receipts = run.stage("enrol", enrol_crowd, run, bench)
    found = run.stage("match", identify, run, bench, grids)
    if inputs.crowd is not None:
        bench, found = run.stage("aggregate", widen, run, bench, receipts, found)
    findings = run.stage("aggregate", _aggregate, bench, found)
    findings.summary["grids"] = windows = describe_grids(bench, found)
    if variations.splits:
        findings.summary["splits"] = run.stage("splits", variations.repeat_splits, run, sources)
    if variations.held_out:
        findings.summary["tradeoff"] = run.stage("tradeoff", variations.trade_off, run, sources)
    offsets = {label: lattice(own["points"]) * own["window"] / 2 for label, own in windows.items()}
    sheets = choose_examples(findings.datasets["results"], bench.crops, offsets, bench.lanes)
    return conclude(run, bench, findings, sheets, found, times)


def _read(run: Run, inputs: Inputs, variations: Variations) -> EyeSources:
    sources = read(run, inputs)
    variations.check_leaks(sources.images)
    return sources


def _aggregate(bench: Bench, found: list[Found]) -> Findings:
    dataset, experiment = gather(bench, found), bench.inputs.experiment
    if unlisted := bench.unlisted:
        failed = FACTORS[:2], np.reshape(unlisted.failed, dataset["ran"].shape[:2])
        rows = "gallery", bench.inputs.manifest.table["place"].to_numpy()[bench.inputs.roles.gallery]
        dataset = dataset.assign(unlisted=unlisted.entries, unlisted_failed=failed).assign_coords(gallery_place=rows)
    summary = dict(describe(dataset, experiment.statistics, experiment.seed))
    return Findings(summary, {"results": dataset}, {"probes.csv": spreadsheet_csv(probe_table(dataset))})
