"""`faceflow scores`: the statistics and report of another system's score file."""

from typing import Annotated

import typer

_Beside = Annotated[str | None, typer.Option(metavar="FILE", help="BEE: if it is not beside the matrix.")]


def scores(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A bob CSV score file, or a BEE matrix.")],
    out: Annotated[str, typer.Option(metavar="URL", help="A folder or s3:// URL.")],
    name: Annotated[str, typer.Option(help="The system's name in the results.")] = "imported",
    threshold: Annotated[float | None, typer.Option(help="The deployed threshold, on the file's scale.")] = None,
    mask: _Beside = None,
    target: _Beside = None,
    query: _Beside = None,
) -> None:
    """Publish the statistics and report of a bob or BEE score file."""
    from faceflow.console import show_results
    from faceflow.scores import evaluate_scores

    show_results(evaluate_scores(file, out, name=name, threshold=threshold, mask=mask, target=target, query=query))


def register(app: typer.Typer) -> None:
    app.command()(scores)
