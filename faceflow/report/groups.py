"""Rates by group of tests: by a column of the manifest, by time lapse, or by any other breakdown."""

from collections.abc import Sequence

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, basis, bracketed, in_order
from faceflow.report.tables import Column, Table
from faceflow.report.wording import counted, number

MOST_PLOTTED_GROUPS, MOST_GROUP_PANELS = 12, 12
RANGES = {"time_lapse": (" days", "Days"), "localisation": (" % of eye distance", "Error / eye distance (%)")}
RATES = {"rank1": "Rank 1", "fnmr": "FNMR", "fmr": "FMR", "fmr_within": "FMR within"}


def sections(rows: ResultRows) -> list[Section]:
    return [_time_lapse(rows), Section("Groups", breakdown(rows, "column", "group", []))]


def histogram(spread: Fields, label: str = "", colour: int | None = None) -> Series:
    return Series(spread["edges"], spread["counts"], label, "histogram", colour)


def _time_lapse(rows: ResultRows) -> Section:
    days = rows.summary.get("time_lapse")
    if not days:
        return Section("Time lapse", breakdown(rows, "time_lapse", "time lapse", []))
    told = f"The time from gallery image to probe is known for {counted(days['count'], 'probe')}. "
    if days["min"] == days["max"]:
        return Section("Time lapse", [told + f"It is always {counted(round(days['min']), 'day')}."])
    least, most, mean = (number(days[key], 0) for key in ("min", "max", "mean"))
    told += f"It runs from {least} to {most} days, with a mean of {mean} days ({days['mean'] / 7:,.1f} weeks)."
    panel = Panel(Axis("Days"), Axis("Probes", whole=True), [histogram(days)], "Time lapse")
    return Section("Time lapse", [told, *breakdown(rows, "time_lapse", "time lapse", [panel])])


def breakdown(rows: ResultRows, kind: str, name: str, first_panels: list[Panel]) -> tuple[Figure, Table]:
    """The plot is of rank 1 or, where nothing is ranked, of FNMR."""
    found, file = [one for one in rows.part("breakdowns") if one["kind"] == kind], name.replace(" ", "-")
    rate = "rank1" if any(group["rank1"] is not None for one in found for group in one["groups"]) else "fnmr"
    panels = _panels(rows, found, rate)
    caption = f"Lines are {rows.confidence} intervals, and each group's mated {rows.tests} are in brackets." * bool(
        panels
    )
    title = f"{RATES[rate]} by {name}" if panels else name.capitalize()
    return Figure(f"by-{file}", title, first_panels + panels, caption), _group_table(rows, found, file, name)


def _panels(rows: ResultRows, breakdowns: Sequence[Fields], rate: str) -> list[Panel]:
    """For the eyes and committees of the finding. The table has the others."""
    shown: dict[tuple[str, str], list[Fields]] = {}
    for one in breakdowns:
        groups = [group for group in one["groups"] if group["mated"]]
        main = rows.is_main(one) and (not rows.eyes or one["eyes"] == rows.main_eyes)
        if main and 1 < len(groups) <= MOST_PLOTTED_GROUPS and any(group[rate] is not None for group in groups):
            shown.setdefault((one["by"], rows.title(one)), []).append({**one, "groups": groups})
    plotted = [group for found in shown.values() for one in found for group in one["groups"]]
    ends = [end for group in plotted for end in group[f"{rate}_interval"] or ()]
    x = Axis(RATES[rate], True, limits=(min([0.9, *ends]), 1) if rate == "rank1" else (0, max([0.1, *ends])))
    panels = []
    for (by, title), found in list(shown.items())[:MOST_GROUP_PANELS]:
        dots = []
        for index, one in enumerate(found):
            values, intervals = ([group[key] for group in one["groups"]] for key in (rate, f"{rate}_interval"))
            places = [at + 0.6 * (index + 0.5) / len(found) - 0.3 for at in range(len(values))]
            dots.append(rows.styled(Series(values, places, kind="dots", intervals=intervals), one))
        y = _group_axis(found[0])
        panels.append(Panel(x, y, dots, title + ("" if y.label else f", by {by}")))
    return panels


def _group_axis(one: Fields) -> Axis:
    """The unit of ranges moves from their names to the axis."""
    unit, label = RANGES.get(one["kind"], ("", ""))
    names = [f"{group['label'].removesuffix(unit)} ({group['mated']:,})" for group in one["groups"]]
    if unit:
        names = [name.removeprefix("over ") if " to " in name else name for name in names]
    return Axis(label, names=names, reverse=True)


def _group_table(rows: ResultRows, breakdowns: Sequence[Fields], file: str, name: str) -> Table:
    by_column = name == "group"
    groups = [group for one in breakdowns for group in one["groups"]]
    rates = [rate for rate in RATES if any(group[rate] is not None for group in groups)]
    sizes = {"probes": rows.tests, "mated": "mated", "subjects": "subjects", "failed": "failed"}
    if all(group["mated"] == group["probes"] for group in groups):
        del sizes["mated"]
    columns = [
        *([Column("Column"), Column("Group")] if by_column else [Column(name.capitalize())]),
        *(Column(header.capitalize(), "count") for header in sizes.values()),
        *(Column(RATES[rate], "rate") for rate in rates),
    ]
    lines = []
    for one in breakdowns:
        for group in one["groups"]:
            names = [one["by"], group["label"]][not by_column :]
            lines.append((one, [*names, *(group[size] for size in sizes), *(bracketed(group, r) for r in rates)]))
    bases = " or ".join(in_order(basis(one["basis"]) for one in breakdowns if one["basis"]))
    caption = f"FNMR and FMR are at one threshold for all groups of a result ({bases}). " if bases else ""
    caption += "\u201cFMR within\u201d counts impostors of the same group only. " * ("fmr_within" in rates)
    caption += "There is no FMR by group without the stored matrix of distances. " * bool(bases and "fmr" not in rates)
    caption += rows.brackets
    return rows.table(f"by-{file}", f"Rates by {name}", columns, lines, caption, more_keys=1 + by_column)
