"""Publish the statistics and report of another system's score file, as a run."""

import math
import os

from faceflow.api import evaluate
from faceflow.errors import InputError
from faceflow.studies.results import Results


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
    settings = {"name": name, "threshold": threshold, "mask": mask, "target": target, "query": query}
    return evaluate({"manifest": file, "study": "scores", "score_file": settings}, out)
