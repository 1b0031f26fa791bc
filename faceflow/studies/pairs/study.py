"""The pairs study: the first image of each listed pair is enrolled, and the eyes of the second are perturbed."""

from dataclasses import replace
from functools import partial

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.pairs import PairList, read_pairs, training_rows
from faceflow.datasets.roles import Roles
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.experiment.statistics import THRESHOLD_SETTINGS
from faceflow.matching.scanning import DISTANCE_COMMITTEES
from faceflow.pipeline.bench import Bench, prepare, read
from faceflow.pipeline.cost import Cost, Load, bench_cost, search_cost
from faceflow.pipeline.inputs import FACE_SETTINGS, Inputs, read_inputs
from faceflow.pipeline.reducers.listed import Listed
from faceflow.pipeline.searching import Found, ListedRequest, search
from faceflow.results.gathering import gather_listed
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.views import Sheet
from faceflow.studies.pairs import outputs
from faceflow.studies.plan import Findings, Plan
from faceflow.studies.searches import Grids, chosen_grids, conclude, result_rows

USES = (
    *(*FACE_SETTINGS, "pairs", "gallery_eyes", "committees", "templates", *THRESHOLD_SETTINGS),
    *("perturbation.points", "perturbation.window", "perturbation.window_pixels"),
)
MOST_TABLED = 1_000_000  # pairs in a list for which pairs.csv is written
_PAIR_BYTES = 60  # of the client's memory, whatever the result rows


def plan(experiment: Experiment, sample: int | None) -> Plan:
    inputs, grids = read_inputs(experiment, sample, _cast), {}
    for label, own in chosen_grids(inputs).items():
        grids[label] = replace(own, committees=tuple(name for name in DISTANCE_COMMITTEES if name in own.committees))
        if not grids[label].committees:
            raise InputError("vote and knn only rank, and pairs need distances. Use single, nearest or weighted.")
    assert inputs.roles.pairs
    rows, pairs = result_rows(inputs, grids), len(inputs.roles.pairs.same)
    table = pairs * len(rows) * (80 + 2 * max(map(len, inputs.manifest.names))) * (pairs <= MOST_TABLED)
    remedy = "Split the pair list, or use fewer recognizers or training images."
    held, stored = pairs * (_PAIR_BYTES + 10 * len(rows)) + 8 * table, pairs * (8 + 12 * len(rows)) + table
    cost = Cost(client_bytes=held, stored_bytes=stored, remedy=remedy) + bench_cost(inputs)
    cost += search_cost(inputs, [Load(label, own.disturbance, kept=0) for label, own in grids.items()])
    return Plan.of(inputs, rows, cost, partial(_perform, inputs, grids))


def _cast(experiment: Experiment, manifest: Manifest, trains: bool) -> Roles:
    """An image may stand on both sides, so all that are listed go by one name."""
    assert experiment.pairs
    pairs, names = read_pairs(experiment.pairs, manifest), np.full(len(manifest.table), "", "U7")
    roles = Roles.of(names, pairs, manifest.templates)
    names[roles.images_of(np.concatenate([roles.gallery, roles.probes]))] = "probe"
    if trains:
        names[training_rows(manifest, pairs, allow_overlap=experiment.allow_overlap)] = "train"
    return roles


def _perform(inputs: Inputs, grids: Grids, run: Run) -> Findings:
    bench = prepare(run, inputs, run.stage("read", read, run, inputs))
    listed = inputs.roles.listed
    requests = [
        ListedRequest(lane.gallery, lane.probes, grids[lane.recognizer].disturbance, Listed(), *listed)
        for lane in bench.lanes
    ]
    found = run.stage("match", search, run, requests, inputs.experiment.storage.probe_block)
    return conclude(run, bench, *run.stage("aggregate", _aggregate, bench, grids, found), found)


def _aggregate(bench: Bench, grids: Grids, found: list[Found]) -> tuple[Findings, list[Sheet]]:
    experiment, pairs = bench.inputs.experiment, bench.inputs.roles.pairs
    assert pairs
    dataset = gather_listed(bench, found, {label: own.committees for label, own in grids.items()})
    summary, right = outputs.describe(results := ListedPairs(dataset, experiment.statistics, experiment.seed))
    summary["counts"] = {"pairs": len(pairs.same), "folds": int(np.count_nonzero(np.bincount(pairs.fold)))}
    summary["inputs"] = {"pairs": _fingerprint(bench.images.digests, pairs)}
    summary["notes"] = list(pairs.notes)
    summary["grids"] = {label: {"points": own.disturbance.points} for label, own in grids.items()}
    is_short = len(pairs.same) <= MOST_TABLED
    files = {"pairs.csv": spreadsheet_csv(outputs.pair_table(results, right))} if is_short else {}
    return Findings(summary, {"results": dataset}, files), outputs.worst_errors(bench, results, right)


def _fingerprint(digests: Array, pairs: PairList) -> str:
    """By the images' content, so that their order in the manifest does not matter, where the list is short enough."""
    if len(pairs.same) > MOST_TABLED:
        return fingerprint(digests, pairs.images, pairs.fold)
    return fingerprint(digests[pairs.images], pairs.fold.astype(np.int64))
