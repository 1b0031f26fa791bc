"""What the probes were like and how that bears on the result: eye error, time lapse, groups and extremity."""

from collections.abc import Sequence

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section
from faceflow.report.perturbation.rows import Row, Rows, basis, estimate, in_order, key_of
from faceflow.report.tables import Bracketed, Column, Table
from faceflow.report.wording import counted, number

MOST_PLOTTED_GROUPS, MOST_GROUP_PANELS = 12, 12
RANGES = {"time_lapse": (" days", "Days"), "localisation": (" % of eye distance", "Error / eye distance (%)")}


def sections(rows: Rows) -> list[Section]:
    return [_extremity(rows), _localisation(rows), _time_lapse(rows), _groups(rows)]


def _histogram(spread: Row, label: str = "", colour: int | None = None) -> Series:
    return Series(spread["edges"], spread["counts"], label, "histogram", colour)


def _extremity(rows: Rows) -> Section:
    entries = [entry for entry in rows.part("extremity") if entry["right"]["count"] + entry["wrong"]["count"]]
    tallest = max(
        (count for entry in entries for side in ("right", "wrong") for count in entry[side]["counts"]), default=1
    )
    panels = [
        Panel(
            Axis("SDs below the mean distance"),
            Axis("Probes", limits=(0, tallest), whole=True),
            [_histogram(entry["right"], "right match", 2), _histogram(entry["wrong"], "wrong match", 3)],
            f"{rows.title(*key_of(entry)[:2])}, {entry['committee']}",
        )
        for entry in entries
        if entry["eyes"] == rows.main_eyes or all(other["eyes"] != rows.main_eyes for other in entries)
    ]
    which = ", which after perturbation are those of every perturbed face to every gallery image"
    caption = "How far each probe's nearest distance lies below the mean of all its distances"
    caption += f"{which * (rows.committees != ['single'])} (the paper's Fig. 6)."
    columns = [
        column
        for side in ("Right", "Wrong")
        for column in (Column(side, "count"), Column(f"{side}: mean", "number", 2), Column(f"{side}: SD", "number", 2))
    ]
    lines = [(e, [e[side][key] for side in ("right", "wrong") for key in ("count", "mean", "sd")]) for e in entries]
    table = rows.table("extremity", "Extremity of right and wrong matches", columns, lines, "In SDs below the mean.")
    return Section(
        "Nearest distances", [Figure("extremity", "Extremity of the nearest distance", panels, caption), table]
    )


def _localisation(rows: Rows) -> Section:
    sources = rows.part("localisation")
    columns = [
        *(Column("Eyes"), Column("Probes located", "count")),
        *(Column("Mean error (pixels)", "number", 1), Column("SD (pixels)", "number", 1)),
        *(Column("Mean error / eye distance", "rate"), Column("SD / eye distance", "rate")),
        *(Column("Eyes guessed", "count"), Column("Several faces", "count")),
    ]
    lines = [
        [
            *(source["eyes"], source["probes"]),
            *(source[unit][key] for unit in ("pixels", "eye_distances") for key in ("mean", "sd")),
            *(source["guessed_eyes"], source["several_faces"]),
        ]
        for source in sources
    ]
    apart = next((source["mean_eye_distance"] for source in sources if source["mean_eye_distance"]), None)
    caption = (
        f"Each eye against its mark; the marks are {apart:,.1f} pixels apart on average."
        if apart
        else "No probe has marked eyes, so the error is unknown."
    )
    caption += " An eye that was not found is guessed from the face's box."
    caption += " Of several faces, the marked one is taken, or else the large and central one."
    errors = [
        _histogram(source["eye_distances"], f"{source['eyes']} eyes" * (len(sources) > 1), 5 + index)
        for index, source in enumerate(sources)
        if source["eye_distances"]["count"]
    ]
    x = Axis("Error / eye distance", percent=True, limits=(0, None))
    panels = [Panel(x, Axis("Eyes", whole=True), errors, "Localisation error")] if errors else []
    figure, table = _breakdown(rows, "localisation", "localisation error", panels)
    return Section(
        "Eye localisation", [Table("localisation", "Localisation error", columns, lines, caption), figure, table]
    )


def _time_lapse(rows: Rows) -> Section:
    days = rows.summary.get("time_lapse")
    if not days:
        return Section("Time lapse", [])
    told = f"The time from gallery image to probe is known for {counted(days['count'], 'probe')}. "
    if days["min"] == days["max"]:
        return Section("Time lapse", [told + f"It is always {counted(round(days['min']), 'day')}."])
    least, most, mean = (number(days[key], 0) for key in ("min", "max", "mean"))
    told += f"It runs from {least} to {most} days, with a mean of {mean} days ({days['mean'] / 7:,.1f} weeks)."
    panel = Panel(Axis("Days"), Axis("Probes", whole=True), [_histogram(days)], "Time lapse")
    return Section("Time lapse", [told, *_breakdown(rows, "time_lapse", "time lapse", [panel])])


def _groups(rows: Rows) -> Section:
    return Section("Groups", _breakdown(rows, "column", "group", []))


def _breakdown(rows: Rows, kind: str, name: str, first_panels: list[Panel]) -> tuple[Figure, Table]:
    found = [breakdown for breakdown in rows.part("breakdowns") if breakdown["kind"] == kind]
    file, panels = name.replace(" ", "-"), _rank1_panels(rows, found)
    caption = f"Lines are {rows.confidence} intervals, and each group's mated probes are in brackets." * bool(panels)
    title = f"Rank 1 by {name}" if panels else name.capitalize()
    return Figure(f"by-{file}", title, first_panels + panels, caption), _group_table(rows, found, file, name)


def _rank1_panels(rows: Rows, breakdowns: Sequence[Row]) -> list[Panel]:
    """For the eyes and committees of the finding. The table has the others."""
    shown: dict[tuple[str, str], list[Row]] = {}
    for breakdown in breakdowns:
        main = breakdown["eyes"] == rows.main_eyes and breakdown["committee"] in rows.main_committees
        groups = [group for group in breakdown["groups"] if group["mated"]]
        if main and 1 < len(groups) <= MOST_PLOTTED_GROUPS:
            shown.setdefault((breakdown["by"], breakdown["recognizer"]), []).append({**breakdown, "groups": groups})
    intervals = [group["rank1_interval"] for found in shown.values() for one in found for group in one["groups"]]
    x = Axis("Rank 1", True, limits=(min([0.9, *(interval[0] for interval in intervals if interval)]), 1))
    panels = []
    for (by, recognizer), committees in list(shown.items())[:MOST_GROUP_PANELS]:
        dots = []
        for index, breakdown in enumerate(committees):
            groups, shift = breakdown["groups"], 0.3 * (index - (len(committees) - 1) / 2)
            rates, intervals = [group["rank1"] for group in groups], [group["rank1_interval"] for group in groups]
            series = Series(rates, [at + shift for at in range(len(groups))], kind="dots", intervals=intervals)
            dots.append(rows.by_committee(series, breakdown))
        y = _group_axis(committees[0])
        title = rows.title(recognizer, rows.main_eyes) + ("" if y.label else f", by {by}")
        panels.append(Panel(x, y, dots, title))
    return panels


def _group_axis(breakdown: Row) -> Axis:
    """The unit of ranges moves from their names to the axis."""
    unit, label = RANGES.get(breakdown["kind"], ("", ""))
    names = [f"{group['label'].removesuffix(unit)} ({group['mated']:,})" for group in breakdown["groups"]]
    if unit:
        names = [name.removeprefix("over ") if " to " in name else name for name in names]
    return Axis(label, names=names, reverse=True)


def _group_table(rows: Rows, breakdowns: Sequence[Row], file: str, name: str) -> Table:
    by_column = name == "group"
    rates = {"rank1": "Rank 1", "fnmr": "FNMR", "fmr": "FMR"} | ({"fmr_within": "FMR within"} if by_column else {})
    groups = [group for breakdown in breakdowns for group in breakdown["groups"]]
    rates = {rate: header for rate, header in rates.items() if any(group[rate] is not None for group in groups)}
    unmated = any(group["mated"] < group["probes"] for group in groups)
    sizes = ["probes", *["mated"] * unmated, "subjects", "failed"]
    columns = [
        *([Column("Column"), Column("Group")] if by_column else [Column(name.capitalize())]),
        *(Column(size.capitalize(), "count") for size in sizes),
        *(Column(header, "rate") for header in rates.values()),
    ]
    lines = []
    for breakdown in breakdowns:
        for group in breakdown["groups"]:
            cells: list[str | float | Bracketed] = [breakdown["by"], group["label"]][not by_column :]
            cells += [*(group[size] for size in sizes), *(estimate(group, rate) for rate in rates)]
            lines.append((breakdown, cells))
    bases = " or ".join(in_order(basis(breakdown["basis"]) for breakdown in breakdowns if breakdown["basis"]))
    caption = f"FNMR and FMR are at one threshold for all groups of a result ({bases}). " if bases else ""
    caption += "\u201cFMR within\u201d counts impostors of the same group only. " * ("fmr_within" in rates)
    caption += "There is no FMR by group without the stored matrix of distances. " * bool(bases and "fmr" not in rates)
    caption += rows.brackets
    return rows.table(f"by-{file}", f"Rates by {name}", columns, lines, caption, more_keys=1 + by_column)
