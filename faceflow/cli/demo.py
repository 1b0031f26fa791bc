"""`faceflow demo`: where a recognizer breaks, what wins the loss back, and the measured system at work."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from faceflow.errors import InputError

if TYPE_CHECKING:
    from faceflow.studies.results import Results

FACES, NEW_PICTURE = "synthetic-faces", "new.jpg"
SEED, SUBJECTS, TRAINING_SUBJECTS, SITTINGS = 0, 90, 40, 3
SIZE = (120, 160)  # small enough for the cascades' errors to matter, as they do on real faces
DISPLACED = 0.06  # eye distances: a poor detector's error, within the grid's reach
DEPLOYED_ROW = "lda-hardened/detected/single"
# In the story's order. The last is the one that latest.json shows.
EXPERIMENTS = {
    "robustness": """title = "Where does a recognizer break, and does hardening help?"
recognizers = ["lda", {name = "lda", label = "lda-hardened", harden = true}]
eyes = ["detected"]

[robustness]  # Remove this table for all twelve axes, with the eyes found anew in each poor capture.
located = ["clean"]
axes = {sidelight = [1, 2, 4], blur = [0.04, 0.08, 0.12], resolution = [14, 8, 5], noise = [16, 32, 48]}
""",
    "components": """title = "Which parts of the face matter?"

[components]
landmarks = "marked"  # Remove this line to have them fitted.
""",
    "sensitivity": """title = "How exact must the eyes be?"
recognizers = ["pca"]
probes = "latest"

[sensitivity]
stride = 4  # Remove this line for finer maps.
""",
    "perturbation": """title = "What does perturbing misplaced eyes win back?"
recognizers = ["pca"]
eyes = ["marked", "displaced", "detected"]
committees = ["single", "nearest"]

[perturbation]  # Remove this table for the paper's grid, which takes ten times as long.
points = 13
window = 0.14
""",
}
# The paragraphs of a report's finding that the story quotes, where these are not just the headline.
TOPICS = {"robustness": ("weakest spot", "hardening")}


def demo(
    out: Annotated[str, typer.Option(metavar="URL", help="A folder or s3:// URL.")] = "faceflow-demo",
    workers: Annotated[int | None, typer.Option(help="How many worker processes. [default: one a core]")] = None,
    prefect: Annotated[bool, typer.Option(help="Run each study as a Prefect flow.")] = True,
) -> None:
    """See on generated faces where a recognizer breaks, and what mends it. Nothing is downloaded."""
    from shlex import quote

    from faceflow import locations
    from faceflow.console import announce

    out = locations.resolve(out).rstrip("/")
    folder = f"{out}/{FACES}"
    _claim(out)
    announce(f"Drawing {SUBJECTS} people who do not exist, and starting the workers{' and Prefect' * prefect} ...")
    with _running(out, workers, prefect, meanwhile=partial(_write_inputs, folder)) as run:
        runs = {study: _tell(step, f"{folder}/{study}.toml", run) for step, study in enumerate(EXPERIMENTS, 1)}
    print(f"\n{len(runs) + 1}. Who is in a new picture?")
    _say(_identify(runs["robustness"], f"{folder}/{NEW_PICTURE}"), indent=3)
    print()
    _say(
        "The faces are synthetic and the demo is set up to make these effects visible: the pictures are small, and the "
        f"displaced eyes are moved by {DISPLACED:.0%} of the eye distance on purpose. "
        "The rates say nothing about real people."
    )
    print(f"\nExperiments to copy:  {folder}")
    print(f"Look at each probe:   faceflow view {quote(out)}")
    print(f"Open the reports:     {out}/index.html")


def _say(text: str, indent: int = 0) -> None:
    from shutil import get_terminal_size

    from faceflow.report.wording import typed

    margin, width = " " * indent, min(get_terminal_size().columns, 120)
    lines = fill(text, width, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)
    print(typed(lines), flush=True)


@contextmanager
def _running(
    out: str, workers: int | None, prefect: bool, meanwhile: Callable[[], None]
) -> Iterator[Callable[[str], "Results"]]:
    """A function that runs an experiment. All runs share one cluster and one Prefect server, which start at once."""
    from dask.system import CPU_COUNT

    from faceflow.api import evaluate
    from faceflow.engine.cluster import connect, exiting_on_sigterm
    from faceflow.engine.local_cluster import head_start
    from faceflow.experiment.cluster import Cluster

    with exiting_on_sigterm(), head_start(workers or CPU_COUNT, ["faceflow.preloading"]), ExitStack() as stack:
        run: Callable[..., Results] = evaluate
        with ThreadPoolExecutor(1) as background:
            prepared = background.submit(meanwhile)
            if prefect:
                from faceflow.orchestration.server import prefect_api

                stack.enter_context(prefect_api())
                from faceflow.orchestration.flow import run_with_prefect as run
            client = stack.enter_context(connect(Cluster(), workers=workers))
            prepared.result()
        yield partial(run, out=out, client=client)


def _tell(step: int, experiment: str, run: Callable[[str], "Results"]) -> "Results":
    from faceflow.experiment.file import load_experiment
    from faceflow.report.build import page_of

    print(f"\n{step}. {load_experiment(experiment).title or experiment}", flush=True)
    results = run(experiment)
    finding, topics = page_of(results.summary).finding, TOPICS.get(results.summary["study"], ())
    for paragraph in [one for one in finding if any(topic in one.lower() for topic in topics)] or finding[:1]:
        _say(paragraph, indent=3)
    return results


def _identify(measured: "Results", picture: str) -> str:
    from faceflow.identifier.app import Identifier

    try:
        best = Identifier.from_run(measured.url, DEPLOYED_ROW).identify(picture)[0]
    except InputError as error:  # the user may have edited the experiment
        return str(error)
    verdict = "accepts the match" if best.accepted else "is too unsure to accept the match"
    return (
        f"{NEW_PICTURE} shows synthetic-{TRAINING_SUBJECTS:04d}, and no run has seen it. "
        f"The hardened system, loaded as a faceflow.Identifier, answers {best.subject} and {verdict}."
    )


def _claim(out: str) -> None:
    """The demo must not replace the latest run of a store that holds real results."""
    from faceflow.engine.store import Store
    from faceflow.studies.results import history

    store = Store(out)
    if store.check_format() and not all(run.get("synthetic") for run in history(out)):
        raise InputError(f"{out} holds results on real faces. Give the demo a folder of its own with --out.")
    store.create()


def _write_inputs(folder: str) -> None:
    """The faces and the experiment files. Unchanged faces are not written again, which would have them read again."""
    import cv2

    from faceflow import locations
    from faceflow.datasets.synthetic import files, photographs

    def stored(name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return locations.read_bytes(f"{folder}/{name}")
        return None

    *_, new = photographs(TRAINING_SUBJECTS, SITTINGS + 1, SEED, SIZE)  # the first enrolled subject sits once more
    locations.write_bytes(f"{folder}/{NEW_PICTURE}", cv2.imencode(".jpg", new.image)[1].tobytes())
    for name, content in files(SUBJECTS, SITTINGS, SEED, SIZE, TRAINING_SUBJECTS, displaced=DISPLACED):
        if stored(name) != content:
            locations.write_bytes(f"{folder}/{name}", content)
    for study, settings in EXPERIMENTS.items():
        if not stored(f"{study}.toml"):  # the user may have edited it
            text = f'manifest = "faces.csv"\nstudy = "{study}"\n{settings}'
            locations.write_bytes(f"{folder}/{study}.toml", text.encode())


def register(app: typer.Typer) -> None:
    app.command()(demo)
