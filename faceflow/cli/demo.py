"""`faceflow demo`."""

from contextlib import suppress
from typing import Annotated

import typer

from faceflow.errors import InputError

FACES = "synthetic-faces"
SUBJECTS, TRAINING_SUBJECTS, SITTINGS = 110, 60, 3
SIZE = (120, 160)  # small enough for the cascades' errors to matter, as they do on real faces
DISPLACED = 0.06  # eye distances: a poor detector's error, within the grid's reach
EXPERIMENTS = {  # the last is the main job, so it is the one that latest.json shows
    "components": "",
    "sensitivity": 'recognizers = ["pca", "lda"]\n',
    "robustness": (
        'recognizers = ["pca", "lda"]\neyes = ["marked"]\n\n[robustness]\n'
        "# Remove the next line for all twelve axes, the named conditions and the maps of the face.\n"
        "axes = {sidelight = [0.5, 1, 2], resolution = [14, 10, 7], points = [0.01, 0.02, 0.04]}\n"
    ),
    "perturbation": 'recognizers = ["pca"]\neyes = ["marked", "displaced", "detected"]\n',
}


def demo(
    out: Annotated[str, typer.Option(metavar="URL", help="A folder or s3:// URL.")] = "faceflow-demo",
    workers: Annotated[int | None, typer.Option(help="How many worker processes. [default: one a core]")] = None,
    prefect: Annotated[bool, typer.Option(help="Run each study as a Prefect flow.")] = True,
) -> None:
    """Generate synthetic faces and run every study on them. Nothing is downloaded."""
    from contextlib import ExitStack

    from faceflow import locations
    from faceflow.api import evaluate
    from faceflow.console import announce, progress_bars, show_results

    out = locations.resolve(out).rstrip("/")
    _claim(out)
    announce(f"Drawing {SUBJECTS * SITTINGS} synthetic faces of {SUBJECTS} subjects in {out}/{FACES}")
    experiments, runs = _write_inputs(f"{out}/{FACES}"), {}
    with ExitStack() as stack:
        if prefect:
            announce("Starting Prefect (--no-prefect skips it)")
            from faceflow.orchestration.flow import run_with_prefect
            from faceflow.orchestration.server import prefect_api

            stack.enter_context(prefect_api())
        for study, experiment in experiments.items():
            announce(f"\nThe {study} study, as in: faceflow run {experiment} --out {out}")
            with progress_bars() as progress:
                results = (run_with_prefect if prefect else evaluate)(
                    experiment, out, workers=workers, progress=progress
                )
            show_results(results)
            runs[study] = results.url
    print(
        f"\nThe marked eyes are exact. The displaced ones are moved by {DISPLACED:.0%} of the eye distance on purpose, "
        "and the detected ones are Adaboost's."
    )
    print("The faces are synthetic, so these rates say nothing about real people. Open the reports in a browser:")
    for study, url in reversed(runs.items()):
        print(f"  {study:<13} {url}/report.html")


def _claim(out: str) -> None:
    """The demo must not replace the latest run of a store that holds real results."""
    from faceflow.engine.store import Store
    from faceflow.studies.results import history

    store = Store(out)
    if store.check_format() and not all(run.get("synthetic") for run in history(out)):
        raise InputError(f"{out} holds results on real faces. Give the demo a folder of its own with --out.")
    store.create()


def _write_inputs(folder: str) -> dict[str, str]:
    """Each study's experiment file. Unchanged faces are not written again, which would have them read again."""
    from faceflow import locations
    from faceflow.datasets.synthetic import files

    def stored(name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return locations.read_bytes(f"{folder}/{name}")
        return None

    for name, content in files(SUBJECTS, SITTINGS, size=SIZE, train=TRAINING_SUBJECTS, displaced=DISPLACED):
        if stored(name) != content:
            locations.write_bytes(f"{folder}/{name}", content)
    for study, settings in EXPERIMENTS.items():
        if not stored(f"{study}.toml"):  # the user may have edited it
            text = f'manifest = "faces.csv"\nstudy = "{study}"\n{settings}'
            locations.write_bytes(f"{folder}/{study}.toml", text.encode())
    return {study: f"{folder}/{study}.toml" for study in EXPERIMENTS}


def register(app: typer.Typer) -> None:
    app.command()(demo)
