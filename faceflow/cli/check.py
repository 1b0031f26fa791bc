"""`faceflow check`."""

from typing import Annotated

import typer

from faceflow.cli.run import ExperimentArgument


def check(
    experiment: ExperimentArgument,
    workers: Annotated[
        int | None, typer.Option(help="How many local workers to plan for. [default: one a core]")
    ] = None,
) -> None:
    """Validate an experiment, and print the faces, tasks, memory and storage that it needs."""
    from faceflow.experiment.file import load_experiment

    settings = load_experiment(experiment)

    from faceflow.api import local_workers
    from faceflow.studies.catalogue import study_for
    from faceflow.studies.estimate import size

    study = study_for(settings)
    estimate = study.needs()
    roles = study.manifest.table["subject"].groupby(study.roles)
    lines = {
        "Study": f"{study.name}, with {', '.join(study.recognizers)}",
        **{role.title() or "Unused": f"{len(own):,} images of {own.nunique():,} subjects" for role, own in roles},  # type: ignore[attr-defined]
        "Faces": f"{estimate.faces:,} to align and score, in {estimate.comparisons:,} comparisons",
        "Tasks": f"about {estimate.tasks:,}",
        "Memory": f"up to {size(estimate.worker_peak)} a worker and {size(estimate.client_peak)} for the client",
        "Storage": f"up to {size(estimate.stored_bytes)}",
    }
    print("\n".join(f"{name:<9}{text}" for name, text in lines.items()))
    estimate.refuse_if_too_large(local_workers(settings, workers))
    print("The experiment is valid.")


def register(app: typer.Typer) -> None:
    app.command()(check)
