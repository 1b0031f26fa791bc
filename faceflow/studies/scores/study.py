"""Another system's score file as a study with one result row."""

from collections.abc import Mapping

import numpy as np

from faceflow.datasets.score_files import read_scores
from faceflow.datasets.score_files.matrix import BLOCK_CELLS, ScoreFile
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.fingerprints import fingerprint
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.matching.sampling import sample_size
from faceflow.pipeline.cost import MB, Cost
from faceflow.pipeline.inputs import sample_of
from faceflow.results.searches import probe_table
from faceflow.studies.plan import Findings, Plan
from faceflow.studies.scores.dataset import EYES, results_of
from faceflow.studies.statistics import describe

USES = ("score_file", "storage.matrix_pairs", "storage.candidates")


def plan(experiment: Experiment, sample: int | None) -> Plan:
    settings, storage, trial = experiment.score_file, experiment.storage, {}
    scores = read_scores(experiment.manifest, mask=settings.mask, target=settings.target, query=settings.query)
    if sample is not None:
        chosen, probed = sample_of(np.array(scores.probes.subjects, object), sample, experiment.seed)
        scores, trial = scores.of_subjects(chosen), {"sample": {"subjects": len(chosen), "of_subjects": probed}}
        if not scores.gallery.names:
            raise InputError(f"No subject of the sample is in the gallery of {experiment.manifest}. Give a larger one.")
    if settings.threshold is not None:  # it is on the file's own scale
        deployed = {"threshold": -settings.threshold if scores.similarity else settings.threshold}
        experiment = experiment.model_copy(update={"statistics": experiment.statistics.model_copy(update=deployed)})
    probes, entries = len(scores.probes.names), len(scores.gallery.names)
    impostors = 8 * entries if storage.keeps_matrix(probes, entries) else 16 * sample_size(entries)
    kept = probes * (12 * min(storage.candidates, entries) + impostors + 200)
    cost = Cost(0, probes * entries, client_bytes=40 * BLOCK_CELLS + 10 * kept, stored_bytes=kept + 2 * MB)
    rows = [{"recognizer": settings.name, "eyes": EYES, "committee": "single"}]
    subjects = {"gallery": np.array(scores.gallery.subjects), "probe": np.array(scores.probes.subjects)}
    return Plan(
        experiment, rows, cost, lambda run: run.stage("aggregate", _aggregate, experiment, scores, trial), subjects
    )


def _aggregate(experiment: Experiment, scores: ScoreFile, trial: Mapping[str, object]) -> Findings:
    name, settings = experiment.score_file.name, experiment.statistics
    dataset = results_of(scores, name, experiment.storage, settings.threshold_of(name))
    subjects = {*scores.probes.subjects, *scores.gallery.subjects}
    kind = "similarities, negated to give distances" if scores.similarity else "distances"
    counts = {"gallery": len(scores.gallery.names), "probe": len(scores.probes.names), "subjects": len(subjects)}
    summary = {
        "study": "perturbation",  # whose layout and page it shares
        "settings": {key: experiment.public()[key] for key in ("title", "manifest")}
        | {"scores": kind, "masked": scores.masked, "statistics": settings.model_dump(mode="json")},
        "scales": {name: "similarity" if scores.similarity else "distance"},
        "counts": counts | {"comparisons": dataset.attrs["compared"]},
        "inputs": {
            "scores": dataset.attrs["fingerprint"],
            "gallery": fingerprint(sorted(zip(*scores.gallery, strict=True))),
            "probe": fingerprint(sorted(zip(*scores.probes, strict=True))),
        },
        **describe(dataset, settings, experiment.seed),
    }
    files = {"probes.csv": spreadsheet_csv(probe_table(dataset))}
    return Findings(summary | dict(trial), {"results": dataset}, files, subjects=subjects)
