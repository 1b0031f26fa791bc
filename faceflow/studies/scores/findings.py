"""What the run of a score file publishes."""

from faceflow.datasets.score_files.matrix import ScoreFile
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.fingerprints import fingerprint
from faceflow.experiment.statistics import Statistics
from faceflow.studies.perturbation.probe_table import probe_table
from faceflow.studies.scores.dataset import results_of
from faceflow.studies.statistics import describe
from faceflow.studies.study import Findings


def findings_of(scores: ScoreFile, name: str, threshold: float | None) -> Findings:
    """`threshold` is on the file's own scale."""
    if threshold is not None and scores.similarity:
        threshold = -threshold
    settings = Statistics(threshold=threshold)
    dataset = results_of(scores, name, threshold)
    subjects = {*scores.probes.subjects, *scores.gallery.subjects}
    kind = "similarities, negated to give distances" if scores.similarity else "distances"
    counts = {"gallery": len(scores.gallery.names), "probe": len(scores.probes.names), "subjects": len(subjects)}
    summary = {
        "settings": {"scores": kind, "masked": scores.masked, "statistics": settings.model_dump(mode="json")},
        "counts": counts | {"comparisons": dataset.attrs["compared"]},
        "inputs": {
            "scores": dataset.attrs["fingerprint"],
            "gallery": fingerprint(sorted(zip(*scores.gallery, strict=True))),
            "probe": fingerprint(sorted(zip(*scores.probes, strict=True))),
        },
        **describe(dataset, settings),
    }
    files = {"probes.csv": spreadsheet_csv(probe_table(dataset))}
    return Findings(summary, {"results": dataset}, files, subjects=subjects)
