"""Which two runs a comparison means."""

from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.studies.comparison.compare import Comparison, compare
from faceflow.studies.results import Results, history, open_results


def two_runs(first_url: str, second_url: str | None, *, within_one: bool) -> tuple[Results, Results]:
    """With one URL: its run twice if `within_one`, or else the store's previous run of that study, and then its run."""
    first = open_results(first_url)
    if second_url is not None:
        return first, open_results(second_url)
    if within_one:
        return first, first
    run, study = first.summary["run"], first.summary["study"]
    earlier = [other["run"] for other in history(first.store_url) if other["run"] < run and other["study"] == study]
    if not earlier:
        remedy = "Give a second URL, or two result rows with --rows."
        raise InputError(f"{first.store_url} has no {study} run before {run} to compare it with. {remedy}")
    return open_results(f"{first.store_url}/runs/{earlier[-1]}"), first


def compare_runs(
    first: Results, second: Results, *, rows: tuple[str, str] | None = None, rates: tuple[str, ...] = ()
) -> Comparison:
    """With the second run's `[statistics]` settings."""
    settings = Statistics(**second.summary["settings"].get("statistics", {}))
    comparison = compare(first.arrays, second.arrays, settings, rows=rows, rates=rates)
    comparison["notes"] += trial_notes(first, second)
    return comparison


def trial_notes(*runs: Results) -> list[str]:
    """A `--sample` trial must not pass for the whole experiment."""
    samples = {run.summary["run"]: run.summary["sample"] for run in runs if "sample" in run.summary}
    return [
        f"Run {run} is a trial on {sample['subjects']:,} of {sample['of_subjects']:,} subjects."
        for run, sample in samples.items()
    ]
