"""`faceflow serve`."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import typer


def serve(
    experiment: Annotated[str, typer.Argument(help="An experiment file or a manifest.")],
    out: Annotated[str, typer.Option(help="The store: a folder or a URL.")],
    cron: Annotated[str, typer.Option(help="When to run: minute, hour, day, month, weekday.")] = "0 2 * * *",
    timezone: Annotated[str, typer.Option(help="The time zone of --cron, such as Europe/Paris.")] = "UTC",
    now: Annotated[bool, typer.Option("--now", help="Also run once at the start.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="The number of workers.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a running Dask scheduler.")] = None,
    timeout: Annotated[float | None, typer.Option(min=1, help="Stop a run after this many seconds.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the Prefect UI; a free one if taken.")] = 4200,
) -> None:
    """Evaluate on a schedule, with the Prefect UI and a cluster."""
    from faceflow.orchestration import serving

    with suppress(KeyboardInterrupt):
        serving.serve(
            experiment,
            out,
            cron=cron,
            timezone=timezone,
            now=now,
            port=port,
            workers=workers,
            scheduler=scheduler,
            timeout=timeout,
            announce=partial(print, flush=True),
        )


def register(app: typer.Typer) -> None:
    app.command()(serve)
