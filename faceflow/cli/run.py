"""`faceflow run`."""

from typing import Annotated, Any

import typer

BROKEN_GATE = 3

ExperimentArgument = Annotated[
    str, typer.Argument(metavar="EXPERIMENT", help="An experiment's .toml file, a manifest or a score file.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in recognizers.0.model=new.onnx. Repeatable."),
]


def run(
    experiment: ExperimentArgument,
    out: Annotated[str, typer.Option(metavar="URL", help="A folder or s3:// URL. Work stored there is reused.")],
    workers: Annotated[int | None, typer.Option(help="How many worker processes. [default: one a core]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this running Dask scheduler.")] = None,
    prefect: Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow, even with no API set.")] = False,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Try N test subjects; estimate the whole.")] = None,
    assignments: SetOption = None,
) -> None:
    """Run an experiment, and publish its report."""
    from faceflow.experiment.file import load_experiment
    from faceflow.experiment.overrides import parse_overrides

    overrides = parse_overrides(assignments or ())
    settings = load_experiment(experiment, overrides)

    from faceflow.console import announce, progress_bars, show_results
    from faceflow.orchestration.server import api_is_configured

    with progress_bars() as progress:
        options: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "sample": sample}
        options |= {"progress": progress, "announce": announce}
        if prefect or api_is_configured():
            from faceflow.orchestration.flow import run_with_prefect

            results = run_with_prefect(experiment, out, overrides=overrides, **options)
        else:
            from faceflow.api import evaluate

            results = evaluate(settings, out, **options)
    show_results(results)
    if not all(gate["passed"] for gate in results.summary.get("gates", ())):
        raise typer.Exit(BROKEN_GATE)


def register(app: typer.Typer) -> None:
    app.command()(run)
