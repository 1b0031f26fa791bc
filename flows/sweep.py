"""Evaluate every combination of some settings, on one cluster and with one cache.

Deploy it with `prefect deploy --name sweep`, or run it once:
python flows/sweep.py EXPERIMENT OUT '{"perturbation.points": [1, 13, 41]}'
"""

import json
import sys
from itertools import product
from typing import Any

from prefect import flow

import faceflow
from faceflow.engine.cluster import connect
from faceflow.orchestration.artifacts import result_rows, show_findings, show_table
from faceflow.orchestration.failures import names_withheld
from faceflow.orchestration.flow import enforce_gates, run_with_prefect, secrets_withheld
from faceflow.orchestration.server import prefect_api


@secrets_withheld
@flow(name="faceflow-sweep", persist_result=False, log_prints=False)
def sweep(experiment: str, out: str, settings: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Run a subflow for each combination, and show their findings on one page and their results in one table.

    Args:
        experiment: Path or URL of the experiment to vary.
        out: Folder or URL of the store. Use another than the nightly one, whose trend these runs would join.
        settings: The values to try for each key, such as {"perturbation.points": [1, 13, 41]}.
    """
    with names_withheld():
        base = faceflow.load_experiment(experiment)
    combinations = [dict(zip(settings, values, strict=True)) for values in product(*settings.values())]
    variants = [faceflow.load_experiment(base, changes) for changes in combinations]  # a mistake shows before any work

    with connect(base.cluster, announce=print) as client:  # not the flow's log: the dashboard's link is a secret
        runs = [run_with_prefect(variant, out, client=client) for variant in variants]
    table = [
        {**changes, **row, "run": results.summary["run"]}
        for changes, results in zip(combinations, runs, strict=True)
        for row in result_rows(results.summary)
    ]
    title = f"A sweep over {', '.join(settings)}"
    labels = [", ".join(f"{key} = {value}" for key, value in changes.items()) for changes in combinations]
    show_findings("faceflow-sweep-findings", dict(zip(labels, runs, strict=True)), title)
    show_table("faceflow-sweep", table, title)
    for results in runs:
        enforce_gates(results)
    return table


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with prefect_api():
        sweep(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
