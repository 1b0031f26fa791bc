"""Rank 1, the CMC and rank changes."""

from collections.abc import Sequence
from dataclasses import replace

from faceflow.report import names, rate_curves
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, bracketed, grouped
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import counted, joined, listed

_RANK_1 = (
    "Rank 1 is the share of mated probes, those whose subject is in the gallery, for which that subject comes first."
)


def rank1_table(rows: ResultRows) -> Table | None:
    if all(row["rank1"] is None for row in rows.all):
        return None
    lines: list[tuple[Fields, Sequence[Cell]]] = []
    for setup, row in rows.setups.items():
        found = [rows.by_key.get((*setup, committee)) for committee in rows.committees]
        rates = [bracketed(row, "rank1") for row in found]
        values = {rate.value for rate in rates if rate.value is not None}
        best = [replace(rate, strong=len(values) > 1 and rate.value == max(values)) for rate in rates]
        lines.append((row, [*best, row["mated"], row["failed"]]))
    by_committee = "committee" in rows.factors
    columns = [Column(committee if by_committee else "Rank 1", "rate") for committee in rows.committees]
    caption = joined(
        _RANK_1,
        rows.brackets,
        "The highest of a line is in bold." * (len(rows.committees) > 1),
        names.committees_explained(rows.committees, with_keys=True),
    )
    columns += [Column("Mated probes", "count"), Column("Failed probes", "count")]
    title = "Rank 1 by committee" if rows.committees[1:] else "Rank 1"
    return rows.table("rank1", title, columns, lines, caption, committees=False, folded=False)


def method(rows: ResultRows, unperturbed: Sequence[str]) -> str | None:
    if rows.committees == ["single"]:
        return None
    searched = (rows.summary.get("grids") or {}).items()
    grids = grouped((_grid_in_words(grid), label) for label, grid in searched if label not in unperturbed)
    whose = {told: f" for {listed(labels)}" * (len(grids) > 1) for told, labels in grids.items()}
    sizes = "; ".join(told + labels for told, labels in whose.items())
    credit = "grid" if {"soft", "mean"} & {*rows.committees} else "method"
    return (
        f"Each probe was cut again at a grid of eye positions{': ' if sizes else ''}{sizes}. A committee is a rule "
        f"that makes one answer of these faces. The {credit} is that of {names.EYE_PERTURBATION}, "
        "\u201cEye Perturbation Approach for Robust Recognition of Inaccurately Aligned Faces\u201d."
    )


def _grid_in_words(grid: Fields) -> str:
    window = grid.get("window")
    width = f" in a window {window:.2g} eye distances wide" if isinstance(window, float) and window < 1 else ""
    search = "searched adaptively" if grid.get("search") == "adaptive" else "all scored"
    return f"{counted(grid['points'], 'point')} an eye{width} ({counted(grid['points'] ** 2, 'pair')}, {search})"


def section(rows: ResultRows) -> Section:
    return Section("Identification", [*rate_curves.identification(rows), _rank_changes(rows), _ranks(rows)])


def _rank_changes(rows: ResultRows) -> Table:
    columns = [
        *(Column("Improved", "count"), Column("Mean gain", "number", 1)),
        *(Column("Degraded", "count"), Column("Mean loss", "number", 1)),
        Column("Unchanged", "count"),
    ]
    keys = ("improved", "improved_amount", "degraded", "degraded_amount", "unchanged")
    lines = [(change, [change[key] for key in keys]) for change in rows.part("rank_changes")]
    caption = (
        "For how many probes eye perturbation moves the right subject up or down the ranking, against the single "
        f"alignment, and by how many ranks on average. The measure is that of {names.EYE_PERTURBATION}."
    )
    return rows.table("rank-changes", "Rank changes", columns, lines, caption)


def _ranks(rows: ResultRows) -> Table:
    columns = [Column("Hits at rank 1", "count"), *(Column(f"Rank {rank}", "rate") for rank in (1, 5, 10))]
    lines = [
        (row, [row["hits"], *(bracketed(row, f"rank{rank}") for rank in (1, 5, 10))])
        for row in rows.all
        if row["rank1"] is not None
    ]
    if rows.has_eyes:
        columns.append(Column("Faces scored a probe", "number"))
        for row, cells in lines:
            cells.append(row["faces"] / max(row["probes"] - row["failed"], 1))
    caption = f"The share of mated probes whose own subject comes at that rank or better. {rows.brackets}"
    return rows.table("ranks", "Ranks 1, 5 and 10", columns, lines, caption, folded=len(lines) > 1)
