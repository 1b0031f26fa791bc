"""The opening of a run's report in the Markdown that Prefect's UI shows. Every text stays text, without secrets."""

import base64
import math
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from faceflow import locations
from faceflow.redaction import without_secrets
from faceflow.report.parts import Page
from faceflow.report.tables import Shown, Table

_JOINER = "\N{WORD JOINER}"  # which cannot be seen
_SHADES = "\N{LIGHT SHADE}\N{MEDIUM SHADE}\N{DARK SHADE}"  # a cell cannot be coloured
_IN_ADDRESS = re.compile(
    r"(?<=http:)(?=//)|(?<=https:)(?=//)|(?<=ftp:)(?=//)|(?<=www)(?=\.)|(?<=\S)(?=@\S)", re.IGNORECASE
)
_IN_LINK_OR_TAG = re.compile(r"(?<=\])(?=[(:])|(?<=<)(?=\S)")
_MARKS = re.compile(r"[\\`*_\[\]<>|~&#$]|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")


def inert(text: str) -> str:
    """For a cell of a table artifact, which Prefect 3.10 shows as it is, and earlier UIs as Markdown.

    Backslashes would show in the first, so an invisible character breaks up links, pictures and tags instead.
    """
    return _IN_LINK_OR_TAG.sub(_JOINER, _unlinked(text))


def escaped(text: str) -> str:
    """One line of Markdown that shows the text."""
    line = re.sub(r"[ \t\r\n]+", " ", _unlinked(text)).strip()
    return _LIST_NUMBER.sub(r"\1\\", _MARKS.sub(r"\\\g<0>", line))


def _unlinked(text: str) -> str:
    """A bare address becomes a link even where it is escaped."""
    return _IN_ADDRESS.sub(_JOINER, without_secrets(text))


def of_run(page: Page, run_url: str) -> str:
    blocks = [f"# {escaped(page.title)}", escaped(page.subtitle), *_opening(page, run_url), *_viewing(run_url)]
    blocks += map(escaped, page.finding[1:])
    if page.card:
        blocks += [_table(page.card), escaped(f"{page.card.title}. {page.card.caption}")]
    if page.chart and (chart := picture(run_url, page.chart.name)):
        blocks += [f"![{escaped(page.chart.title)}]({chart})", escaped(f"{page.chart.title}. {page.chart.caption}")]
    return "\n\n".join([*blocks, *_index(run_url)])


def of_runs(title: str, runs: Mapping[str, tuple[Page, str]]) -> str:
    """The headlines of one or more runs of a store, each under its label. A run is its page and its URL."""
    blocks = [f"# {escaped(title)}"]
    for label, (page, url) in runs.items():
        blocks += [f"## {escaped(label)}", *_opening(page, url)]
    return "\n\n".join([*blocks, "## All runs", *_viewing(url), *_index(url)])


def picture(run_url: str, figure: str) -> str | None:
    """A run's figure as a `data:` URL, if it has that one. The UI may not reach the store."""
    with suppress(FileNotFoundError):
        return (
            "data:image/png;base64,"
            + base64.b64encode(locations.read_bytes(f"{run_url}/figures/{figure}.png")).decode()
        )
    return None


def _opening(page: Page, run_url: str) -> list[str]:
    notices = (f"> {escaped(notice)}" for notice in page.notices)
    return [*notices, f"### {escaped(page.finding[0])}", "The whole report:", _code(f"{run_url}/report.html")]


def _viewing(run_url: str) -> list[str]:
    return ["To browse the reports, in a folder or on S3:", _code(f"faceflow view {shlex.quote(_store(run_url))}")]


def _index(run_url: str) -> list[str]:
    return ["The list of the store's runs:", _code(f"{_store(run_url)}/index.html")]


def _store(run_url: str) -> str:
    return without_secrets(run_url).rsplit("/", 2)[0]


def _code(text: str) -> str:
    """Text to copy. The UI drops a link to file: or s3:, and one that needs no login would give the faces away."""
    fence = "`" * (3 + text.count("`"))
    return f"{fence}\n{without_secrets(text)}\n{fence}"


def _table(table: Table) -> str:
    headers = [escaped(column.header + f" ({column.unit})" * bool(column.unit)) for column in table.columns]
    sides = [":--" if column.kind == "text" else "--:" for column in table.columns]
    shades = table.shades or [[None] * len(headers)] * len(table.rows)
    rows = [headers, sides, *([*map(_cell, *row)] for row in zip(table.shown(), shades, strict=True))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Shown, shade: float | None) -> str:
    mark = _SHADES[math.ceil(min(shade, 1) * len(_SHADES)) - 1] if shade else ""
    return escaped(f"{cell.text} {cell.interval} {cell.note} {mark}")
