"""Two runs side by side: what `faceflow compare` says, what changed, and the probes that were gained and lost."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from faceflow.errors import InputError
from faceflow.report.changes import changes
from faceflow.report.index import Entry
from faceflow.report.tables import Bracketed, Cell, Column, Link, Table
from faceflow.results.comparison import Comparison, ProbeChange, RowComparison
from faceflow.results.rates import label, rows_of
from faceflow.studies.comparison.runs import compare_runs
from faceflow.studies.results import Results
from faceflow.viewer.listing import Query
from faceflow.viewer.pages import TABLE_ROWS, Paging, address, html, run_path
from faceflow.viewer.stored import Shelf, StoredRun

SIDES = ("first", "second")


class ComparisonPage:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._compared = shelf, lru_cache(2)(_compared)

    def of(self, entries: Sequence[Entry], query: Query) -> bytes:
        """Without two runs in the query, it offers the newest and the comparable one before it."""
        sound = [entry for entry in entries if entry.kind]
        offered = {"first": sound[0].previous or sound[:2][-1].run, "second": sound[0].run} if sound else {}
        values: dict[str, Any] = {"query": {**offered, **query}}
        values["runs"] = {entry.run: f"{entry.run}: {entry.title}" for entry in sound}
        if all(map(query.get, SIDES)):
            values |= self._outcome([self._shelf.run(query[side]) for side in SIDES], query)
        return html("compare", "Compare two runs", links=[Link("All runs", "./")], **values)

    def _outcome(self, runs: list[StoredRun], query: Query) -> dict[str, Any]:
        labels = {side: [*map(label, rows_of(run.summary))] for side, run in zip(SIDES, runs, strict=True)}
        rows = tuple(own for side in SIDES if (own := query.get(f"{side}_row")) in labels[side])
        known: dict[str, Any] = {"labels": labels, "changes": changes(runs[0].summary, runs[1].summary)}
        known["reports"] = [
            Link(f"The {side} run's report", run_path(run.name, "report.html"))
            for side, run in zip(SIDES, runs, strict=True)
        ]
        if len(rows) == 1:
            return known | {"problem": "Choose a result row of each run, or of neither."}
        try:
            comparison = self._compared(*runs, rows or None)
        except InputError as error:
            return known | {"problem": re.sub(r"Name two, as in --rows.*", "Choose one of each above.", str(error))}
        moved = [
            (row, kind, probe)
            for row in comparison["rows"]
            for kind, probes in (("Lost", row["lost"]), ("Gained", row["gained"]))
            for probe in probes
        ]
        paging = Paging.of("compare", query, len(moved), TABLE_ROWS)
        return known | {
            "comparison": comparison,
            "rates": _rates(comparison),
            "verdicts": [one["verdict"] for row in comparison["rows"] for one in row["rates"]],
            "lost": sum(kind == "Lost" for _, kind, _ in moved),
            "paging": paging,
            "probes": _probes(runs, moved[paging.shown]),
        }


def _compared(first: StoredRun, second: StoredRun, rows: tuple[str, str] | None) -> Comparison:
    return compare_runs(*(Results(run.store.url, run.summary) for run in (first, second)), rows=rows)


def _rows(row: RowComparison) -> str:
    return " to ".join(dict.fromkeys([row["first"], row["second"]]))


def _probes(runs: Sequence[StoredRun], moved: Sequence[tuple[RowComparison, str, ProbeChange]]) -> Table:
    def pictures(run: StoredRun, row: str, name: str, rank: int) -> Link:
        return Link(
            f"rank {rank:,}" if rank else "failed", address(run_path(run.name, "probe"), {}, row=row, name=name)
        )

    rows: list[list[Cell]] = [
        [
            *(_rows(row), kind, probe["probe"]),
            pictures(runs[0], row["first"], probe["probe"], probe["first"]),
            pictures(runs[1], row["second"], probe["probe"], probe["second"]),
        ]
        for row, kind, probe in moved
    ]
    columns = [*map(Column, ("Result row", "Rank 1", "Probe", "First run", "Second run"))]
    return Table("moved", "Probes gained and lost", columns, rows, keys=3)


def _rates(comparison: Comparison) -> Table:
    columns = [Column("Result row"), Column("Rate"), Column("First", "rate"), Column("Second", "rate")]
    columns += [Column("Change", "points"), Column("p", "p"), Column("Corrected p", "p"), Column("Verdict")]
    rows: list[list[Cell]] = [
        [
            *(_rows(row), one["rate"], one["first"], one["second"]),
            Bracketed(one["difference"], one["interval"], bool(one["verdict"]), one.get("rests_on") or ""),
            *(one["p_value"], one["corrected_p_value"], one["verdict"]),
        ]
        for row in comparison["rows"]
        for one in row["rates"]
    ]
    return Table("rates", "Paired differences", columns, rows, keys=2)
