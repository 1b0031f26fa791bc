"""The page that lists a store's runs. Like a report, it holds no face, subject name or image name."""

import calendar
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.publishing import kind_of
from faceflow.report import build, markup, trend
from faceflow.report.changes import COMPARED, changes
from faceflow.report.parts import Page, Summary
from faceflow.report.provenance import data_set
from faceflow.report.tables import Link
from faceflow.report.wording import counted
from faceflow.results.rates import rows_of

_KEPT = (*COMPARED, *trend.MATCHED)
_GATES_SHOWN = 3
_MONTHS = dict(enumerate(calendar.month_name))


@dataclass(frozen=True)
class Entry:
    """A run as the index shows it. All text is plain text."""

    run: str
    title: str  # the user's, or else the study's
    kind: str = ""  # as `kind_of` gives it; empty if the summary is damaged
    study: str = ""  # in words
    data_set: str = ""
    headline: str = ""
    is_trial: bool = False
    is_synthetic: bool = False
    gates: int = 0
    broken: int = 0
    first_broken: Sequence[str] = ()  # their messages
    previous: str | None = None  # the last comparable run
    changes: Sequence[str] = ()  # since then

    @property
    def started(self) -> str:
        """In UTC, as "2027-01-02 03:04". The ID tells it even where the summary cannot."""
        return f"{self.run[:4]}-{self.run[4:6]}-{self.run[6:8]} {self.run[9:11]}:{self.run[11:13]}"

    @property
    def month(self) -> str:
        return f"{_MONTHS.get(int(self.run[4:6]))} {self.run[:4]}"

    @property
    def report(self) -> str:
        """Relative to the store."""
        return f"runs/{self.run}/report.html"


def outline(summary: Summary) -> dict[str, Any]:
    """The few kilobytes of a summary that `entries_of` and `trend.comparable` need, as JSON."""
    settings, gates = summary.get("settings", {}), summary.get("gates") or []
    page = build.page_of({**summary, "settings": {**settings, "title": None}})
    broken = [gate["message"] for gate in gates if not gate["passed"]]
    shown = {
        "title": settings.get("title") or page.title,
        "kind": kind_of(summary),
        "study": page.title,
        "data_set": data_set(summary),
        "headline": next(iter(page.finding), ""),
        "is_trial": "sample" in summary,
        "is_synthetic": bool(summary.get("synthetic")),
        "gates": len(gates),
        "broken": len(broken),
        "first_broken": broken[:_GATES_SHOWN],
    }
    ideal = {"ideal": summary.get("sensitivity", {}).get("ideal")}
    brief = {"sensitivity": ideal, "results": [fingerprint(rows_of(summary))], "shown": shown}
    return {key: summary[key] for key in _KEPT if key in summary} | brief


def entries_of(outlines: Iterable[Summary], damaged: Iterable[str] = ()) -> list[Entry]:
    """Newest first. `damaged` are the IDs of runs whose summaries cannot be read."""
    entries = [Entry(run, "A run whose summary is damaged") for run in damaged]
    earlier: list[Summary] = []
    for run in sorted(outlines, key=lambda run: run["run"]):
        before = None if "sample" in run else next(trend.predecessors(run, earlier), None)
        since = {"previous": before["run"], "changes": changes(before, run)} if before else {}
        entries.append(Entry(run["run"], **run["shown"], **since))
        earlier.append(run)
    return sorted(entries, key=lambda entry: entry.run, reverse=True)


def index_html(
    entries: Sequence[Entry], links: Sequence[Link] = (), links_of: Callable[[Entry], Sequence[Link]] = lambda _: ()
) -> bytes:
    """`links` are added to the page's head, and `links_of(entry)` to each run."""
    months: list[Mapping[str, Any]] = [
        {"title": month, "entries": list(own)} for month, own in groupby(entries, lambda one: one.month)
    ]
    page = Page("Runs", [], [], f"{counted(len(entries), 'run')} in this store, newest first" if entries else "")
    html = markup.render("index.html", page=page, sections=months, more_links=links, links_of=links_of)
    return html.encode(errors="replace")
