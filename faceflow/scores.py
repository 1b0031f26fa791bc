"""Publish the statistics and report of another system's score file, as a run."""

import math
import os
from datetime import UTC, datetime
from typing import NoReturn

from faceflow.datasets.score_files import read_scores
from faceflow.engine.claims import live_run
from faceflow.engine.pool import Pool
from faceflow.engine.run import Run
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.locations import resolve
from faceflow.report.publication import Publication
from faceflow.studies.results import Results
from faceflow.studies.scores.findings import findings_of


def evaluate_scores(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    name: str = "imported",
    threshold: float | None = None,
    mask: str | None = None,
    target: str | None = None,
    query: str | None = None,
) -> Results:
    """`file` is a bob CSV file or a BEE matrix, `name` the system's, and `threshold` is on the file's own scale.

    `mask`, `target` and `query` are a BEE matrix's mask and sigsets, if they are not beside it.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")
    store, publication = Store(out), Publication("perturbation", None, datetime.now(UTC))
    store.check_format()
    run = Run(store, Pool(_no_workers))
    with run.stage("read"):
        beside = {"mask": mask, "target": target, "query": query}
        scores = read_scores(resolve(file), **{key: url and resolve(url) for key, url in beside.items()})
    with run.stage("aggregate"):
        findings = findings_of(scores, name, threshold)
    store.create()
    with live_run(store):
        for stage, step in publication.stages(run, findings).items():
            with run.stage(stage):
                step()
    return publication.results


def _no_workers() -> NoReturn:
    raise RuntimeError("A score file is read without workers.")
