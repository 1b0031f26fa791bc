"""Run an experiment: its study's stages, then the report, then publication."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from faceflow.engine import cluster
from faceflow.engine.claims import live_run
from faceflow.engine.local_cluster import head_start
from faceflow.engine.pool import Pool
from faceflow.engine.run import Progress, Run
from faceflow.engine.store import DamagedBlockError, Store
from faceflow.errors import InputError
from faceflow.experiment.file import ExperimentLike, load_experiment
from faceflow.experiment.settings import Experiment
from faceflow.plugins.loading import put_away
from faceflow.report.publication import Publication
from faceflow.studies.catalogue import study_for
from faceflow.studies.results import Results

if TYPE_CHECKING:
    from distributed import Client

    from faceflow.studies.study import Study

RunStage = Callable[[str, Callable[[], None]], object]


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
) -> Results:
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
        study = study_for(settings, sample)
        publication = Publication(study.name, study.experiment, started)
        publication.validate(store)
        study.needs().refuse_if_too_large(local, store)
        store.create()
        opening = cluster.connect(settings.cluster, workers=workers, scheduler=scheduler, announce=announce)
        connect = partial(_prepared, nullcontext(client) if client else opening, study, store, publication)
        with live_run(store, settings.gates.baseline), Pool(connect) as pool:
            run = study.run = Run(store, pool, progress or (lambda *_: None))
            stages = study.stages() | ({"estimate": study.extrapolate} if sample else {})
            stages |= publication.stages(run, study.findings)
            for name in stages:
                (run_stage or (lambda _, step: step()))(name, partial(_run_stage, run, stages, name))
    return publication.results


@contextmanager
def _prepared(
    opening: AbstractContextManager["Client"], study: "Study", store: Store, publication: Publication
) -> Iterator["Client"]:
    """A client whose workers have been checked for this study."""
    settings = study.experiment.cluster
    if any(model.plugin.__module__ == "__main__" for model in study.plugins):
        raise InputError("Workers cannot import a plug-in from the running script. Move it to a module of its own.")
    plugins = list(dict.fromkeys(model.code for model in study.plugins if model.code))
    with opening as client, ExitStack() as stack:
        cluster.prepare(client, store.url, plugins, wait=settings.wait)
        if settings.performance_report:
            publication.performance = stack.enter_context(cluster.recording_performance(client))
        yield client


def local_workers(experiment: Experiment, workers: int | None) -> int:
    """How many workers the run starts on this machine."""
    from dask.system import CPU_COUNT

    remote = experiment.cluster.cluster_class or (experiment.cluster.scheduler and not workers)
    return 0 if remote else workers or experiment.cluster.workers or int(CPU_COUNT)


def _run_stage(run: Run, stages: dict[str, Callable[[], None]], name: str, attempts: int = 3) -> None:
    """Where a block proves damaged in use, the earlier stages run again, and so compute it again."""
    names = [name]
    for attempt in range(1, attempts + 1):
        try:
            for stage in names:
                with run.stage(stage):
                    stages[stage]()
        except DamagedBlockError:
            if attempt == attempts:
                raise
            names = list(stages)[: list(stages).index(name) + 1]
        else:
            return
