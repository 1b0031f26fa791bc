"""Run an experiment: its study's stages, then the report, then publication."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from faceflow.engine import cluster
from faceflow.engine.claims import live_run
from faceflow.engine.local_cluster import head_start
from faceflow.engine.pool import Pool
from faceflow.engine.run import Progress, Run, RunStage
from faceflow.engine.stalls import Patience
from faceflow.engine.store import DamagedBlockError, Store
from faceflow.errors import InputError
from faceflow.experiment.file import ExperimentLike, load_experiment
from faceflow.experiment.settings import Experiment
from faceflow.plugins.loading import put_away

if TYPE_CHECKING:
    from distributed import Client

    from faceflow.studies.plan import Plan
    from faceflow.studies.results import Results

_ATTEMPTS = 3


def evaluate(
    experiment: ExperimentLike,
    out: str | os.PathLike[str],
    client: "Client | None" = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    sample: int | None = None,
    progress: Progress | None = None,
    run_stage: RunStage | None = None,
    announce: Callable[[str], None] = partial(print, file=sys.stderr, flush=True),  # noqa: B008
) -> "Results":
    """Run an experiment and publish it under `out`, reusing whatever is stored there.

    `experiment` is the path or URL of an experiment file or a manifest, a dictionary of the file's keys, or an
    `Experiment`. The work goes to `client`, to `scheduler`, or else to the experiment's cluster, which is started only
    if there is any. `sample` keeps only that many test subjects. `progress(stage, done, total)` is called as blocks
    finish, and `run_stage(name, step)` may wrap each stage. Bad input raises `InputError`.
    """
    if not os.fspath(out):
        raise InputError("The output is empty. Give a folder or URL.")
    settings, store = load_experiment(experiment), Store(out)
    started, local = datetime.now(UTC), 0 if client or scheduler else local_workers(settings, workers)
    has_work = not store.check_format() and local > 0  # an empty store has nothing to reuse
    starting = head_start(local, ["faceflow.preloading"]) if has_work else nullcontext()
    with cluster.exiting_on_sigterm(), starting, ExitStack() as stack:
        stack.callback(put_away)
        # These load the numeric libraries, which the workers meanwhile do too.
        from faceflow.results.gates import check_baseline
        from faceflow.studies.catalogue import plan_of
        from faceflow.studies.publication import Publication

        plan = plan_of(settings, sample)
        check_baseline(settings.gates, store.url)
        plan.cost.refuse_if_too_large(local, store)
        store.create()
        opening = cluster.connect(settings.cluster, workers=workers, scheduler=scheduler, announce=announce)
        publication = Publication(plan.experiment, started, announce)
        patience, files = Patience(settings.cluster.wait, announce), publication.more_files
        connect = partial(_prepared, nullcontext(client) if client else opening, plan, store, files, patience)
        with live_run(store, settings.gates.baseline), Pool(connect, patience) as pool:
            run = Run(store, pool, progress or Run.progress, run_stage or Run.wrap)
            for _ in range(_ATTEMPTS - 1):  # where a block proves damaged in use, a new attempt computes it again
                with suppress(DamagedBlockError):
                    return publication.publish(run, plan.perform(run))
            return publication.publish(run, plan.perform(run))


@contextmanager
def _prepared(
    opening: AbstractContextManager["Client"],
    plan: "Plan",
    store: Store,
    files: dict[str, Callable[[], bytes]],
    patience: Patience,
) -> Iterator["Client"]:
    """A client whose workers have been checked for this plan. Dask's report, if asked for, joins the run's `files`."""
    settings = plan.experiment.cluster
    if any(model.plugin.__module__ == "__main__" for model in plan.plugins):
        raise InputError("Workers cannot import a plug-in from the running script. Move it to a module of its own.")
    plugins = list(dict.fromkeys(model.code for model in plan.plugins if model.code))
    with opening as client, ExitStack() as stack:
        cluster.prepare(client, store.url, plugins, patience)
        stack.enter_context(cluster.holding_workers(client, settings.idle))
        if settings.performance_report:
            files["dask-performance.html"] = stack.enter_context(cluster.recording_performance(client))
        yield client


def local_workers(experiment: Experiment, workers: int | None) -> int:
    """How many workers the run starts on this machine."""
    from dask.system import CPU_COUNT

    remote = experiment.cluster.cluster_class or (experiment.cluster.scheduler and not workers)
    return 0 if remote or experiment.study == "scores" else workers or experiment.cluster.workers or int(CPU_COUNT)
