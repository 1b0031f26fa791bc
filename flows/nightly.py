"""Every night: pick up new images, evaluate, and compare with the baseline. Edit it to suit your lab.

Deploy it with `prefect deploy --name nightly`, or run it once: python flows/nightly.py EXPERIMENT OUT [IMAGES]
"""

import sys
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

import faceflow
from faceflow.datasets.importers import import_set
from faceflow.locations import resolve
from faceflow.orchestration.artifacts import show_table
from faceflow.orchestration.failures import names_withheld
from faceflow.orchestration.flow import enforce_gates, evaluate_in_flow, secrets_withheld
from faceflow.orchestration.server import prefect_api
from faceflow.studies.comparison.runs import compare_runs, run_before

LISTING = "faceflow-nightly.csv"


@task(name="pick up images", cache_policy=NO_CACHE, persist_result=False)
def pick_up(images: str) -> str:
    """List the folder into a manifest of the flow's own. Images that were there before are not processed again."""
    manifest = resolve(LISTING, resolve(images))
    with names_withheld():
        import_set("folders", images, manifest, force=True)
    return manifest


@task(name="compare", cache_policy=NO_CACHE, persist_result=False)
def compare(out: str, run: str, baseline: str) -> list[dict[str, Any]]:
    """Paired changes on the probes that both runs have. Which probes changed is for `faceflow compare` to say."""
    with names_withheld():
        runs = [faceflow.open_results(f"{out}/runs/{name}") for name in (baseline, run)]
        try:
            comparison = compare_runs(*runs)
        except faceflow.InputError:  # as after a change of data set or recognizer, which is no failure
            get_run_logger().warning("Run %s cannot be compared with %s. `faceflow compare` says why.", run, baseline)
            return []
    changes = [
        {"row": row["second"], "rate": rate["rate"], "baseline": rate["first"], "now": rate["second"]}
        | {"p": rate["p_value"], "verdict": rate["verdict"]}
        for row in comparison["rows"]
        for rate in row["rates"]
    ]
    show_table(
        "faceflow-changes",
        changes,
        f"Run {run} against {baseline}, on {comparison['common']} common {comparison['of']}",
    )
    return changes


@secrets_withheld
@flow(name="faceflow-nightly", persist_result=False)
def nightly(experiment: str, out: str, images: str | None = None, timeout: float | None = None) -> list[dict[str, Any]]:
    """Evaluate, and compare with the experiment's baseline or, if it pins none, with the run before.

    Args:
        experiment: Path or URL of the experiment. It and its manifest are read anew each night.
        out: Folder or URL of the store.
        images: A folder or URL with a folder a subject. If given, its images take the place of the manifest.
        timeout: Seconds after which the evaluation is stopped.
    """
    with names_withheld():
        settings = faceflow.load_experiment(experiment)
    if images:
        settings = settings.model_copy(update={"manifest": pick_up(images)})
    results = evaluate_in_flow(settings, out, timeout=timeout)

    baseline = settings.gates.baseline or run_before(results)
    changes = compare(results.store_url, results.run, baseline) if baseline else []
    enforce_gates(results)
    return changes


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    with prefect_api():
        nightly(sys.argv[1], sys.argv[2], sys.argv[3] if sys.argv[3:] else None)
