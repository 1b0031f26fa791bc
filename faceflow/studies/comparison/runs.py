"""Which two runs a comparison means."""

from faceflow.engine.publishing import kind_of
from faceflow.errors import InputError
from faceflow.results.comparison import Comparison, compare
from faceflow.results.model_files import changed_models, sentence
from faceflow.results.rates import label, rows_of
from faceflow.results.support import rests_on
from faceflow.studies.results import Results, history, open_results


def run_before(results: Results) -> str | None:
    """The store's last earlier run of the same study, if it has one. Trials do not count."""
    own = (other["run"] for other in history(results.store_url) if kind_of(other) == kind_of(results.summary))
    return max((run for run in own if run < results.run), default=None)


def two_runs(first_url: str, second_url: str | None, *, within_one: bool) -> tuple[Results, Results]:
    """With one URL: its run twice if `within_one`, or else the run before it, and then its run."""
    first = open_results(first_url)
    if second_url is not None:
        return first, open_results(second_url)
    if within_one:
        return first, first
    if (earlier := run_before(first)) is None:
        kind = kind_of(first.summary).replace("scores", "score file's")
        problem = f"{first.store_url} has no {kind} run before {first.run} to compare it with"
        raise InputError(f"{problem}. Give a second URL, or two result rows with --rows.")
    return open_results(f"{first.store_url}/runs/{earlier}"), first


def compare_runs(
    first: Results, second: Results, *, rows: tuple[str, str] | None = None, rates: tuple[str, ...] = ()
) -> Comparison:
    """With the second run's `[statistics]` settings."""
    comparison = compare(first.measured(), second.measured(), rows=rows, rates=rates)
    comparison["changed_models"] = changed_models(first.summary, second.summary)
    comparison["notes"] += [*map(sentence, comparison["changed_models"]), *trial_notes(first, second)]
    measured = {label(row): row for row in rows_of(second.summary)}
    for row in comparison["rows"]:
        for change in row["rates"]:
            change["rests_on"] = rests_on(measured.get(row["second"], {}), change["rate"])
    return comparison


def trial_notes(*runs: Results) -> list[str]:
    """A `--sample` trial must not pass for the whole experiment."""
    samples = {run.summary["run"]: run.summary["sample"] for run in runs if "sample" in run.summary}
    return [
        f"Run {run} is a trial on {sample['subjects']:,} of {sample['of_subjects']:,} subjects."
        for run, sample in samples.items()
    ]
