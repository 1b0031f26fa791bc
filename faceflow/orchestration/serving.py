"""`faceflow serve`: a Prefect server, a cluster and a schedule, until stopped."""

import asyncio
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments import run_deployment
from prefect.runner import Runner
from prefect.server.schemas import schedules
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

import faceflow
from faceflow import locations
from faceflow.engine.cluster import connect, exiting_on_sigterm
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.orchestration import server
from faceflow.orchestration.flow import evaluate_flow
from faceflow.redaction import without_secrets
from faceflow.studies.catalogue import plan_of

# A run that falls due while another is going is dropped. Queued, such runs would pile up behind a slow one.
_NEVER_OVERLAP = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def serve(
    experiment: str,
    out: str,
    *,
    cron: str,
    timezone: str = "UTC",
    now: bool = False,
    port: int = 4200,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    announce: Callable[[str], None] = print,
) -> None:
    """Evaluate on a schedule. Each run reads the experiment and its manifest anew."""
    experiment, out = locations.resolve(experiment), locations.resolve(out)
    for location in (experiment, out):
        if (shown := without_secrets(location)) != location:
            raise InputError(f"Prefect would store the credentials in the URL of {shown}. Leave them out of the URL.")
    schedule = _schedule(cron, timezone)
    first = _next_time(schedule)
    settings = faceflow.load_experiment(experiment)
    plan_of(settings)  # a wrong manifest, bucket or key shows now, not at night
    Store(out).create()
    cluster = settings.cluster
    parameters: dict[str, Any] = {"experiment": experiment, "out": out, "timeout": timeout}

    with exiting_on_sigterm(), ExitStack() as stack:
        if scheduler or (cluster.scheduler and not workers):
            with connect(cluster, workers=workers, scheduler=scheduler, announce=announce):
                parameters["scheduler"] = scheduler
        elif cluster.cluster_class:  # a pool costs money or a queue's time, so each run makes its own
            parameters["workers"] = workers
        else:
            client = stack.enter_context(connect(cluster, workers=workers, lasting=True, announce=announce))
            assert client.scheduler
            parameters["scheduler"] = client.scheduler.address
        if not server.api_is_configured():
            login, kept_in = server.lasting_login()
            address = stack.enter_context(server.own_server(login, port=port, ui=True))
            announce(f"Prefect UI: {address} (the login is in {kept_in})")

        stem = re.sub(r"[^\w.-]", "-", PurePath(experiment).stem)
        name = f"{stem}-{sha256(out.encode()).hexdigest()[:8]}"  # one deployment an experiment and store
        runner = Runner(name="faceflow", query_seconds=5)
        deployment: Any = runner.add_flow(
            evaluate_flow,
            name=name,
            schedules=[schedule],
            paused=False,
            parameters=parameters,
            concurrency_limit=_NEVER_OVERLAP,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        if now:
            run_deployment(deployment, timeout=0)
        announce(f"Serving {evaluate_flow.name}/{name} at {cron!r}, {timezone}. Ctrl-C stops it.")
        announce(f"The schedule is next due on {first:%Y-%m-%d at %H:%M}.")
        asyncio.run(runner.start())


def _next_time(schedule: CronSchedule) -> datetime:
    """As the server will work it out. It takes a day that never comes, such as 30 February, and then runs nothing."""
    with suppress(ValueError, IndexError):
        served = schedules.CronSchedule(cron=schedule.cron, timezone=schedule.timezone)
        first: datetime = asyncio.run(served.get_dates(n=1))[0]
        return first
    raise InputError(f"--cron {schedule.cron!r} never falls due. Check its day and month.")


def _schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"][:1] == ("timezone",):
            raise InputError(f"--timezone {timezone!r} is unknown. Give a name such as Europe/Paris.") from None
        raise InputError(
            f'--cron {cron!r} is not a schedule. Give minute, hour, day, month and weekday, such as "0 2 * * *".'
        ) from None
