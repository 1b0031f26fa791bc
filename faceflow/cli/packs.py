"""`faceflow packs`: the usual table of accuracies on InsightFace's verification packs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faceflow.cli.run import BROKEN_GATE, SetOption
from faceflow.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from faceflow.experiment.settings import Experiment

TABLE = "packs.csv"
_KEYS = ["recognizer", "eyes", "committee"]


def packs(
    files: Annotated[list[str], typer.Argument(metavar="PACK.bin...", help="Such as lfw.bin and cfp_fp.bin.")],
    out: Annotated[str, typer.Option(metavar="URL", help="A folder or s3:// URL. Each pack gets a store in it.")],
    model: Annotated[list[str] | None, typer.Option(metavar="FILE", help="An ONNX model. Repeatable.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="Of each model, such as arcface.")] = None,
    recognizer: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as sface. Repeatable.")] = None,
    flip: Annotated[bool, typer.Option(help="Add each face's mirror image to its embedding.")] = True,
    assignments: SetOption = None,
    workers: Annotated[int | None, typer.Option(help="How many worker processes. [default: one a core]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this running Dask scheduler.")] = None,
    unpack: Annotated[
        str | None, typer.Option(metavar="URL", help="Keep the faces here, where other machines can read them.")
    ] = None,
) -> None:
    """Give each model's accuracy on each InsightFace pack, and the mean."""
    if preset and not model:
        raise InputError("--preset describes a model. Give one with --model.")
    tables: list[dict[str, Any]] = [
        {"name": "onnx", "label": label, "model": file} | ({"preset": preset} if preset else {})
        for label, file in _by_name(model or []).items()
    ]
    settings = _experiment([*tables, *({"name": name} for name in recognizer or ())], flip, assignments or ())

    from faceflow.api import evaluate
    from faceflow.console import announce, progress_bars
    from faceflow.datasets.tables import spreadsheet_csv
    from faceflow.engine import cluster
    from faceflow.locations import write_bytes

    out, summaries = _checked(out, unpack), {}
    # Faces are personal data, so by default they go with the command, and never lie where erasure does not look.
    with cluster.exiting_on_sigterm(), nullcontext(unpack) if unpack else TemporaryDirectory(prefix="packs-") as folder:
        manifests = {name: _unpacked(file, name, folder) for name, file in _by_name(files).items()}
        with cluster.connect(settings.cluster, workers=workers, scheduler=scheduler, announce=announce) as client:
            for name, manifest in manifests.items():
                announce(f"Evaluating {name}")
                with progress_bars() as progress:
                    own = settings.model_copy(update={"manifest": manifest})
                    summaries[name] = evaluate(own, f"{out}/{name}", client, progress=progress).summary
    table = accuracy_table(summaries)
    write_bytes(f"{out}/{TABLE}", spreadsheet_csv(table))
    _show(table, summaries, out)
    if not all(gate["passed"] for summary in summaries.values() for gate in summary.get("gates", ())):
        raise typer.Exit(BROKEN_GATE)


def _by_name(files: Sequence[str]) -> dict[str, str]:
    """Each file by its name without the ending, or by its folder's too where names repeat, as model.onnx does."""
    from faceflow.locations import resolve, without_query

    parts = [re.split(r"[/\\]", re.sub(r"\.\w+$", "", without_query(resolve(file)))) for file in files]
    for depth in (1, 2):
        if len(named := {"-".join(own[-depth:]): file for own, file in zip(parts, files, strict=True)}) == len(files):
            return named
    raise InputError("Two of the files have the same name, which would head two results. Drop or rename one.")


def _experiment(recognizers: list[dict[str, Any]], flip: bool, assignments: Sequence[str]) -> "Experiment":
    """The field's custom holds wherever `--set` does not say otherwise: one alignment, flip and the cosine."""
    from faceflow.experiment.file import load_experiment
    from faceflow.experiment.overrides import override, parse_overrides

    values: dict[str, Any] = {"manifest": TABLE, "committees": ["single"], "recognizers": recognizers}
    for key, value in parse_overrides(assignments):
        if key.partition(".")[0] in ("manifest", "pairs", "study"):
            raise InputError(f"--set cannot change {key}: the packs give the faces and their pairs. Leave it out.")
        override(values, key, value)
    if not (chosen := values.get("recognizers")):
        raise InputError("Name a model, as in --model m.onnx --preset arcface, or a recognizer: --recognizer sface.")
    chosen = [{"name": one} if isinstance(one, str) else one for one in (chosen if type(chosen) is list else [chosen])]
    for table in filter(lambda one: isinstance(one, dict), chosen):
        table.setdefault("flip", flip)
        if table.get("name") == "onnx" and "distance" not in table.get("options", {}):
            table.setdefault("distance", "cosine")
    return load_experiment(values | {"recognizers": chosen})


def _checked(out: str, unpack: str | None) -> str:
    from faceflow.engine.store import Store
    from faceflow.locations import resolve

    if not out:
        raise InputError("The output is empty. Give a folder or URL.")
    if (store := Store(out)).check_format():
        raise InputError(f"{out} is a store, and each pack gets one of its own inside --out. Give another folder.")
    if unpack and f"{resolve(unpack)}/".replace("\\", "/").startswith(f"{store.url}/".replace("\\", "/")):
        raise InputError(f"--unpack lies in {out}, where erasing a person would miss the faces. Give another place.")
    return store.url


def _unpacked(file: str, name: str, folder: str) -> str:
    from faceflow.console import announce
    from faceflow.datasets.importers import import_set
    from faceflow.locations import resolve

    manifest = f"{resolve(folder).rstrip('/')}/{name}.csv"
    try:
        notes = import_set("bin", file, manifest).notes
    except InputError as error:  # this command has other options than `import`
        raise InputError(re.sub(r"Choose another .*(--force|-o)\.$", "Change --unpack.", str(error))) from None
    for note in notes:
        announce(f"{name}: {note}")
    return manifest


def accuracy_table(summaries: Mapping[str, Mapping[str, Any]]) -> "pd.DataFrame":
    """A row for each result row. For each pack its accuracy, the SD over folds, and InsightFace's own figure."""
    import pandas as pd

    rows = {name: pd.DataFrame(summary["results"]).set_index(_KEYS) for name, summary in summaries.items()}
    figures = {"accuracy": "accuracy", "sd": "standard_deviation", "stepped": "stepped_accuracy"}
    table = pd.DataFrame({f"{name}_{as_}": own[key] for name, own in rows.items() for as_, key in figures.items()})
    return table.assign(mean=table.iloc[:, :: len(figures)].mean(axis=1)).reset_index()


def _show(table: "pd.DataFrame", summaries: Mapping[str, Mapping[str, Any]], out: str) -> None:
    shown = table[[key for key in _KEYS if key == "recognizer" or table[key].nunique() > 1]].copy()
    for name in summaries:
        figures = zip(100 * table[f"{name}_accuracy"], 100 * table[f"{name}_sd"], strict=True)
        shown.insert(shown.shape[1], name, [f"{mean:.2f} ± {sd:.2f}" for mean, sd in figures], allow_duplicates=True)
    shown.insert(shown.shape[1], "mean", [f"{100 * mean:.2f}" for mean in table["mean"]], allow_duplicates=True)
    print(shown.to_string(index=False))
    print("Accuracy in percent ± its standard deviation over the folds.")
    for name, summary in summaries.items():
        for row in summary["results"]:
            which, stepped = f"{name}, {row['recognizer']}", row["stepped_accuracy"]
            if row["failed"]:
                print(f"{which}: {row['failed']:,} pairs failed, and count as wrong.")
            if stepped is not None and f"{stepped:.2%}" != f"{row['accuracy']:.2%}":
                print(f"{which}: InsightFace's script, which tries fewer thresholds, would give {100 * stepped:.2f}.")
        for gate in summary.get("gates", ()):
            print(f"{name}: Gate {'passed' if gate['passed'] else 'broken'}: {gate['message']}")
        print(f"Report on {name}: {out}/{name}/runs/{summary['run']}/report.html")
    print(f"Table: {out}/{TABLE}")


def register(app: typer.Typer) -> None:
    app.command()(packs)
