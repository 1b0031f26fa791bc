"""Rank 1, the CMC and rank changes: the paper's Figs. 3 and 5 and Table 1."""

from collections.abc import Sequence
from dataclasses import replace

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, bracketed
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import counted, listed

COMMITTEES = {
    "single": "is the unperturbed face",
    "nearest": "takes each gallery image's least distance over all perturbations",
    "vote": "counts the perturbations to which a subject is nearest",
    "knn": "counts a subject's share of the k closest pairs",
    "weighted": "averages the distances, with more weight on small perturbations",
}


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
    caption = f"The share of mated probes whose own subject comes first. {rows.brackets}"
    caption += " The highest of a line is in bold." * (len(rows.committees) > 1)
    columns += [Column("Mated probes", "count"), Column("Failed probes", "count")]
    title = "Rank 1 by committee" if by_committee else "Rank 1"
    return rows.table("rank1", title, columns, lines, caption, committees=False, folded=False)


def method(rows: ResultRows) -> str | None:
    if not rows.has_eyes or rows.committees == ["single"]:
        return None
    grids: dict[str, list[str]] = {}
    for recognizer, grid in (rows.summary.get("grids") or {}).items():
        window = grid.get("window")
        width = f" in a window {window:.2g} eye distances wide" if isinstance(window, float) and window < 1 else ""
        search = "searched adaptively" if grid.get("search") == "adaptive" else "all scored"
        told = f"{counted(grid['points'], 'point')} an eye{width} ({counted(grid['points'] ** 2, 'pair')}, {search})"
        grids.setdefault(told, []).append(recognizer)
    sizes = "; ".join(told + (f" for {listed(names)}" if len(grids) > 1 else "") for told, names in grids.items())
    committees = "; ".join(f"\u201c{name}\u201d {COMMITTEES[name]}" for name in rows.committees if name in COMMITTEES)
    return (
        f"Each probe was cut again at a grid of eye positions{': ' if sizes else ''}{sizes}. "
        f"A committee makes one answer of these faces: {committees}. The method is that of Min, Bowyer and Flynn, "
        "\u201cEye Perturbation Approach for Robust Recognition of Inaccurately Aligned Faces\u201d."
    )


def section(rows: ResultRows) -> Section:
    return Section("Identification", [*_cmc_figures(rows), _rank_changes(rows), _ranks(rows)])


def _cmc_figures(rows: ResultRows) -> list[Figure]:
    curves = [curve for curve in rows.part("curves") if curve["cmc"]]
    if not curves:
        return []
    last = max(curve["ranks"][-1] for curve in curves)
    x = Axis("Rank", scale="log" if last > 7 else "linear", limits=(1, None), whole=True)

    def panels(groups: dict[str, list[Series]]) -> list[Panel]:
        lowest = min((rate or 0 for lines in groups.values() for line in lines for rate in line.y), default=0)
        y = Axis("Probes identified", percent=True, limits=(min(lowest, 0.95), 1))
        return [Panel(x, y, lines, title) for title, lines in groups.items()]

    by_setup: dict[str, list[Series]] = {}
    by_committee: dict[str, list[Series]] = {}
    for curve in curves:
        line = Series(curve["ranks"], curve["cmc"])
        by_setup.setdefault(rows.title(curve), []).append(rows.styled(line, curve))
        if curve["committee"] in rows.main_committees and len(rows.eyes) > 1:
            title = f"{curve['recognizer']}, {curve['committee']}"
            by_committee.setdefault(title, []).append(rows.styled(line, curve, by_eyes=True))
    sources = (
        "The gap between the lines of a panel is what the source of the probes' eyes costs: with the single "
        f"alignment, as in the paper's Fig. 3{', and with perturbation, as in its Fig. 5' * len(rows.committees[1:2])}."
    )
    meaning = "The share of mated probes whose own subject comes at that rank or better. Ties count against the probe."
    return [
        Figure("cmc", "Cumulative match characteristic (CMC)", panels(by_setup), meaning, png=True),
        Figure("cmc-by-eyes", "CMC by source of eyes", panels(by_committee), sources),
    ]


def _rank_changes(rows: ResultRows) -> Table:
    columns = [
        *(Column("Improved", "count"), Column("Mean gain", "number", 1)),
        *(Column("Degraded", "count"), Column("Mean loss", "number", 1)),
        Column("Unchanged", "count"),
    ]
    keys = ("improved", "improved_amount", "degraded", "degraded_amount", "unchanged")
    lines = [(change, [change[key] for key in keys]) for change in rows.part("rank_changes")]
    caption = "How many probes changed rank against the single alignment, and by how many ranks (the paper's Table 1)."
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
    return rows.table("ranks", "Ranks 1, 5 and 10", columns, lines, rows.brackets, folded=len(lines) > 1)
