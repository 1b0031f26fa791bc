"""`faceflow identify`: who is in these images, by a run's system or a saved Identifier."""

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faceflow.cli import BAD_INPUT
from faceflow.errors import InputError
from faceflow.redaction import without_secrets

if TYPE_CHECKING:
    from faceflow.identifier.app import Identifier


def register(app: typer.Typer) -> None:
    @app.command("identify")
    def identify_command(
        url: Annotated[
            str, typer.Argument(metavar="URL", help="A store (its newest run), URL/runs/ID, or a saved Identifier.")
        ],
        images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Paths or URLs.")],
        row: Annotated[
            str | None, typer.Option(metavar="NAME", help="The result row, such as sface/yunet/single.")
        ] = None,
        settings: Annotated[
            list[str] | None,
            typer.Option(
                "--set", metavar="KEY=VALUE", help="An option of your own plug-in that holds text. Repeatable."
            ),
        ] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with ten candidates an image.")] = False,
    ) -> None:
        """Search a run's gallery for new images. Exit status 2 if any cannot be used; the others are answered."""
        from faceflow.identifier.photos import UnusableImageError

        identifier, answers, status = _opened(url, row, _options(settings) if settings else {}), [], 0
        if not as_json:
            print(f"{identifier.row} {_rule(identifier.threshold, identifier.search_threshold)}.", file=sys.stderr)
        for image in images:
            answer: dict[str, Any] = {"image": without_secrets(image), "candidates": [], "error": None}
            try:
                answer["candidates"] = [asdict(candidate) for candidate in identifier.identify(image)]
            except (InputError, OSError) as error:
                answer["error"] = without_secrets(error.reason if isinstance(error, UnusableImageError) else str(error))
                status = max(status, BAD_INPUT if isinstance(error, InputError) else 1)
                print(f"Error: {_shown(answer['image'])}: {answer['error']}", file=sys.stderr)
            answers.append(answer)
            if not (as_json or answer["error"]):
                print(f"{_shown(answer['image'])}: {_verdict(answer['candidates'])}", flush=True)
        if as_json:
            print(json.dumps(answers, indent=1))
        raise typer.Exit(status)


def _rule(threshold: float | None, search_threshold: float | None) -> str:
    from faceflow.results.score_scale import spelled

    if threshold is None or search_threshold is None:
        return "has no threshold for a search, so accepts nobody. Measure it with a gallery, or deploy a threshold"
    return f"accepts distances up to {spelled(min(threshold, search_threshold))}"


def _options(settings: list[str]) -> dict[str, Any]:
    """As `run` reads them. But only text is ever asked for, so what looks like a number is text."""
    from faceflow.experiment.overrides import parse_overrides

    return {
        key: value if isinstance(value, str | list | dict) else setting.partition("=")[2].strip()
        for setting, (key, value) in zip(settings, parse_overrides(settings), strict=True)
    }


def _opened(url: str, row: str | None, options: dict[str, Any]) -> "Identifier":
    from faceflow.identifier.app import Identifier
    from faceflow.identifier.folder import is_saved
    from faceflow.results.row_names import rows_named

    identifier = (
        Identifier.load(url, options=options) if is_saved(url) else Identifier.from_run(url, row, options=options)
    )
    if row and is_saved(url):
        rows_named(row, [identifier.row], "--row")
    if identifier.needs_points:
        raise InputError(
            f"{identifier.row} has no locator, since its eyes were given. Choose a row with one, "
            "or pass points= to faceflow.Identifier in Python."
        )
    return identifier


def _verdict(candidates: list[dict[str, Any]]) -> str:
    if not candidates:
        return "no match (nobody is enrolled)"
    subject, distance = _shown(candidates[0]["subject"]), f"{candidates[0]['distance']:.5g}"
    return f"{subject} ({distance})" if candidates[0]["accepted"] else f"no match (nearest: {subject}, {distance})"


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)
