"""An evaluation as a Prefect flow run: a task a stage, plain Dask futures inside each."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from prefect import Flow, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

import faceflow
from faceflow.console import progress_bars, show_results
from faceflow.orchestration import artifacts
from faceflow.orchestration.failures import GateError, RunError, caller_reports, is_transient, names_withheld
from faceflow.orchestration.server import lock_temporary_server, prefect_api
from faceflow.orchestration.time_limit import pause, time_limit
from faceflow.redaction import without_secrets

if TYPE_CHECKING:
    from faceflow import Results
    from faceflow.experiment.file import ExperimentLike

F = TypeVar("F", bound=Flow[..., Any])

FLOW_NAME = "faceflow"
RETRIES = 3
RETRY_DELAY = 10.0

# Prefect sends every library's log to the terminal, and Dask's reports each connection.
logging.getLogger("distributed").setLevel(logging.WARNING)
# On import, since that server starts before the first line of a flow, be it `evaluate_flow` or the user's own.
lock_temporary_server()


def secrets_withheld(called: F) -> F:
    """Have Prefect record the URLs that a flow is called with, but not their logins and queries."""
    serialize = called.serialize_parameters
    called.serialize_parameters = lambda parameters: _cleaned(serialize(parameters))  # type: ignore[method-assign]
    return called


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_cleaned, value)]
    return without_secrets(value) if isinstance(value, str) else value


@secrets_withheld
@flow(name=FLOW_NAME, persist_result=False, log_prints=False)
def evaluate_flow(
    experiment: str,
    out: str,
    workers: int | None = None,
    scheduler: str | None = None,
    retries: int = RETRIES,
    retry_delay: float = RETRY_DELAY,
    timeout: float | None = None,
    overrides: dict[str, Any] | None = None,
) -> Any:
    """Evaluate an experiment and publish its results, printing what `faceflow run` prints.

    A broken gate fails the run afterwards.

    Args:
        experiment: Path or URL of an experiment file or a manifest.
        out: Folder or URL of the store.
        workers: The number of workers, in place of the experiment's.
        scheduler: The address of a running Dask scheduler, in place of the experiment's cluster.
        retries: Further attempts after a transient fault. Each reuses the finished blocks.
        retry_delay: Seconds before the first of them. Each later one waits three times as long.
        timeout: Seconds after which the run is stopped.
        overrides: New values for keys of the experiment, such as {"recognizers.0.model": "s3://lab/new.onnx"}.
    """
    options: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "overrides": overrides}
    options |= {"retries": retries, "retry_delay": retry_delay, "timeout": timeout}
    with progress_bars() as progress:
        results = evaluate_in_flow(experiment, out, progress=progress, **options)
    with names_withheld():
        show_results(results)
    enforce_gates(results)
    return results


def evaluate_in_flow(
    experiment: "ExperimentLike",
    out: str | os.PathLike[str],
    *,
    retries: int = RETRIES,
    retry_delay: float = RETRY_DELAY,
    timeout: float | None = None,
    **options: Any,
) -> "Results":
    """`faceflow.evaluate` for use inside any flow: adds tasks, artifacts and retries, and keeps names from Prefect.

    The whole evaluation is retried, not a stage, since the cluster may have to be reached anew. The option
    `overrides` goes to `load_experiment`.
    """
    attempt = 0
    with time_limit(timeout):
        while True:
            try:
                results = _attempt(experiment, out, **options)
                break
            except RunError as error:
                if attempt >= retries or not is_transient(error.original):
                    raise
                delay = retry_delay * 3**attempt
                get_run_logger().warning("%s. Trying again in %g s.", type(error.original).__name__, delay)
            pause(delay)
            attempt += 1
    artifacts.show_results(results.summary, results.url)
    if gates := results.summary.get("gates"):
        get_run_logger().info("Gates passed: %d of %d", sum(gate["passed"] for gate in gates), len(gates))
    get_run_logger().info("Published %s/report.html", without_secrets(results.url))
    return results


def _attempt(
    experiment: Any, out: Any, progress: Callable[[str, int, int], None] | None = None, **options: Any
) -> "Results":
    bars = artifacts.ProgressBars()

    def show_progress(stage: str, done: int, total: int) -> None:
        bars.update(stage, done, total)
        if progress:
            progress(stage, done, total)

    with names_withheld():
        if overrides := options.pop("overrides", None):
            experiment = faceflow.load_experiment(experiment, overrides)
        return faceflow.evaluate(experiment, out, progress=show_progress, run_stage=_run_as_task, **options)


def _run_as_task(name: str, step: Callable[[], object]) -> None:
    # Nothing goes in or out: Prefect would inspect, hash and perhaps store it.
    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, retries=0, log_prints=False)
    def stage() -> None:
        with names_withheld():
            step()

    stage()


def enforce_gates(results: "Results") -> None:
    if broken := [gate for gate in results.summary.get("gates") or () if not gate["passed"]]:
        raise GateError(f"Run {results.summary['run']} is published, but broke {len(broken)} of its gates.")


def run_with_prefect(experiment: "ExperimentLike", out: str | os.PathLike[str], **options: Any) -> "Results":
    """`faceflow.evaluate` as a flow run, on an embedded server if none is configured. It takes the same options.

    It raises what `evaluate` raises. A broken gate fails the flow run, but the results are still returned.
    """
    published: list[Results] = []

    def evaluation() -> None:
        published.append(evaluate_in_flow(experiment, out, **options))
        enforce_gates(published[0])

    # The flow's parameters only label the run. Settings and clients may hold secrets, so they go round Prefect.
    @flow(name=FLOW_NAME, persist_result=False, retries=0, log_prints=False)
    def labelled(experiment: str, out: str) -> None:
        evaluation()

    if isinstance(experiment, str | os.PathLike):
        label = os.fspath(experiment)
    else:
        label = f"a {dict(experiment).get('study', 'perturbation')} study"
    with prefect_api(), nullcontext() if FlowRunContext.get() else _reported_by_caller():
        try:
            labelled(without_secrets(label), without_secrets(os.fspath(out)))
        except GateError:
            pass
        except RunError as error:
            if FlowRunContext.get() or not error.original:  # a parent flow would store the original
                raise
            raise error.original from error.original.__cause__
    return published[0]


@contextmanager
def _reported_by_caller() -> Iterator[None]:
    """Keep Prefect's log off the terminal, but for warnings. The API still gets all of it."""

    def only_warnings(record: logging.LogRecord) -> bool:
        return record.levelno == logging.WARNING

    loggers = [logging.getLogger(name) for name in ("", "prefect", "prefect.flow_runs", "prefect.task_runs")]
    consoles = {handler for logger in loggers for handler in logger.handlers if handler.name == "console"}
    token = caller_reports.set(True)
    for console in consoles:
        console.addFilter(only_warnings)
    try:
        yield
    finally:
        caller_reports.reset(token)
        for console in consoles:
            console.removeFilter(only_warnings)
