"""Rates by group of tests: by a column of the manifest, by time lapse, or by any other breakdown."""

from collections.abc import Sequence
from dataclasses import replace

from faceflow.report import group_gaps
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.group_gaps import RATES
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, basis, grouped, in_order
from faceflow.report.tables import Column, Table
from faceflow.report.wording import counted, joined, listed, number
from faceflow.results.groupings import CROSS
from faceflow.results.rates import FALSE_MATCHES
from faceflow.results.support import ENOUGH_ERRORS

MOST_GROUP_PANELS = 16  # of a figure, unless one column needs more
RANGES = {"time_lapse": (" days", "Days"), "localisation": (" % of eye distance", "Error / eye distance (%)")}


def sections(rows: ResultRows) -> list[Section]:
    main, table = breakdown(rows, "column", "group", [])
    found = [one for one in rows.part("breakdowns") if one["kind"] == "column"]
    rates = [rate for rate in ("accuracy", "fnmr", "fmr") if rate != _main_rate(found)]
    figures = [_figure(rows, found, rate, f"{rate}-by-group", "group") for rate in rates]
    figures.insert(0 if _main_rate(found) == "rank1" else 1, main)
    tables = _accuracy_table(rows, found), table, group_gaps.summaries(rows, found), group_gaps.tests(rows)
    return [_time_lapse(rows), Section("Groups", [*group_gaps.sentences(rows), *figures, *tables])]


def histogram(spread: Fields, label: str = "", colour: int | None = None) -> Series:
    return Series(spread["edges"], spread["counts"], label, "histogram", colour)


def _time_lapse(rows: ResultRows) -> Section:
    days = rows.summary.get("time_lapse")
    if not days:
        return Section("Time lapse", breakdown(rows, "time_lapse", "time lapse", []))
    told = f"The time from enrolment to probe is known for {counted(days['count'], 'probe')}. "
    if days["min"] == days["max"]:
        return Section("Time lapse", [told + f"It is always {counted(round(days['min']), 'day')}."])
    least, most, mean = (number(days[key], 0) for key in ("min", "max", "mean"))
    told += f"It runs from {least} to {most} days, with a mean of {mean} days ({days['mean'] / 7:,.1f} weeks)."
    panel = Panel(Axis("Days"), Axis("Probes", whole=True), [histogram(days)], "Time lapse")
    return Section("Time lapse", [told, *breakdown(rows, "time_lapse", "time lapse", [panel])])


def breakdown(rows: ResultRows, kind: str, name: str, first_panels: list[Panel]) -> tuple[Figure, Table]:
    """The plot is of rank 1 or, where nothing is ranked, of FNMR."""
    found, file = [one for one in rows.part("breakdowns") if one["kind"] == kind], "by-" + name.replace(" ", "-")
    figure = _figure(rows, found, _main_rate(found), file, name)
    return replace(figure, panels=[*first_panels, *figure.panels]), _group_table(rows, found, file, name)


def _main_rate(breakdowns: Sequence[Fields]) -> str:
    return "rank1" if _measured(breakdowns, "rank1") else "fnmr"


def _is_plotted(rows: ResultRows, one: Fields) -> bool:
    return rows.is_main(one) and (not rows.eyes or one["eyes"] == rows.main_eyes)


def _measured(breakdowns: Sequence[Fields], rate: str) -> bool:
    return any(group.get(rate) is not None for one in breakdowns for group in one["groups"])


def _differs(breakdowns: Sequence[Fields], rate: str, other: str) -> bool:
    """Whether `rate` says anything that `other` does not."""
    return any(group.get(rate) not in (None, group.get(other)) for one in breakdowns for group in one["groups"])


def _figure(rows: ResultRows, breakdowns: Sequence[Fields], rate: str, file: str, name: str) -> Figure:
    """For the eyes and committees of the finding. Every recognizer is shown, and the caption names what is not."""
    main = [one for one in breakdowns if _is_plotted(rows, one)]
    drawn = [one for one in main if len(one["groups"]) > 1 and _measured([one], rate)]
    panels: list[Panel] = []
    left_out = []
    for by, found in sorted(grouped((one["by"], one) for one in drawn).items(), key=lambda own: CROSS not in own[0]):
        own = _panels(rows, found, rate)
        if panels and len(panels) + len(own) > MOST_GROUP_PANELS:
            left_out.append(by)
        else:
            panels += own
    if not panels:
        return Figure(file, name.capitalize(), [])
    without = [one for one in in_order(map(rows.title, main)) if one not in map(rows.title, drawn)]
    sizes = f"mated {rows.tests}" if rate in ("rank1", "fnmr") else rows.tests
    caption = joined(
        f"Lines are {rows.confidence} intervals. Each group's {sizes} are in brackets.",
        _thresholds(rows, drawn) if rate.startswith("f") else "",
        _scant(drawn) if rate == "fmr" else "",
        f"There is none for {listed(without)}." if without else "",
        f"{listed(left_out)}: only in the table, for want of room." if left_out else "",
        "The table also has the other eyes and committees." * (len(main) < len(breakdowns)),
    )
    return Figure(file, f"{RATES[rate]} by {name}", panels, caption)


def _panels(rows: ResultRows, breakdowns: Sequence[Fields], rate: str) -> list[Panel]:
    """Of one column, on one scale. The FMR within the groups stands beside the FMR."""
    rates = [rate, *["fmr_within"] * (rate == "fmr" and _differs(breakdowns, "fmr_within", "fmr"))]
    groups = [group for one in breakdowns for group in one["groups"]]
    ends = [end for group in groups for own in rates for end in group[f"{own}_interval"] or ()]
    limits = (min([0.9, *ends]), 1) if rate in ("rank1", "accuracy") else (0, max([0.1 * (rate != "fmr"), *ends]))
    panels = []
    for title, found in grouped((rows.title(one), one) for one in breakdowns).items():
        dots = []
        for index, (one, own) in enumerate((one, own) for one in found for own in rates):
            values, intervals = ([group[key] for group in one["groups"]] for key in (own, f"{own}_interval"))
            places = [at + 0.6 * (index + 0.5) / (len(found) * len(rates)) - 0.3 for at in range(len(values))]
            series = rows.styled(Series(values, places, kind="dots", intervals=intervals), one)
            if rate == "fmr":
                impostors = "all impostors" if own == "fmr" else "within the group"
                series = replace(series, label=", ".join(filter(None, (series.label, impostors))))
            dots.append(series if own == rate else replace(series, dash=series.dash + 2))
        y = _group_axis(found[0], "mated" if rate in ("rank1", "fnmr") else "probes")
        title += "" if y.label else f", by {found[0]['by']}"
        panels.append(Panel(Axis(RATES[rate], True, limits=limits), y, dots, title))
    return panels


def _group_axis(one: Fields, size: str) -> Axis:
    """The unit of ranges moves from their names to the axis."""
    unit, label = RANGES.get(one["kind"], ("", ""))
    names = [group["label"].removesuffix(unit) for group in one["groups"]]
    if unit:
        names = [name.removeprefix("over ") if " to " in name else name for name in names]
    sized = [f"{name} ({group[size]:,})" for name, group in zip(names, one["groups"], strict=True)]
    return Axis(label, names=sized, reverse=True)


def _thresholds(rows: ResultRows, breakdowns: Sequence[Fields]) -> str:
    known = [one for one in breakdowns if one["threshold"] is not None]
    bases = " or ".join(in_order(basis(one["basis"]) for one in known))
    main = {rows.system(one): rows.scale(one).accepted(one["threshold"]) for one in known if _is_plotted(rows, one)}
    each = [accepted + f" for {system}" * (len(rows.all) > 1) for system, accepted in main.items()]
    which = f"It accepts {'; '.join(each)}." if each else ""
    return joined(f"FNMR and FMR are at one threshold for all groups of a result ({bases}).", which) if known else ""


def _scant(breakdowns: Sequence[Fields]) -> str:
    counts = [group.get(name) for one in breakdowns for group in one["groups"] for name in FALSE_MATCHES.values()]
    known = [count for count in counts if count is not None]
    if not (scant := [count for count in known if count < ENOUGH_ERRORS]):
        return ""
    return f"Of these {len(known):,} rates, {len(scant):,} rest on under {ENOUGH_ERRORS} false matches; see the table."


def _group_table(rows: ResultRows, breakdowns: Sequence[Fields], file: str, name: str) -> Table:
    rates = [rate for rate in ("rank1", "fnmr", *FALSE_MATCHES) if _measured(breakdowns, rate)]
    sizes = {"probes": rows.tests, "mated": "mated", "subjects": "subjects", "failed": "failed"}
    if not _differs(breakdowns, "mated", "probes"):
        del sizes["mated"]
    caption = joined(
        _thresholds(rows, breakdowns),
        "\u201cFMR within\u201d counts impostors of the same group only." * ("fmr_within" in rates),
        "This run kept too little of its impostors for an FMR by group." * ("fnmr" in rates and "fmr" not in rates),
        "The FMRs are estimated from a sample of impostors, which their intervals allow for."
        * any(one.get("sampled") for one in breakdowns),
        "Below an FMR stands its number of false matches, where they are few." * bool(_scant(breakdowns)),
    )
    return _table(rows, breakdowns, name, sizes, rates, file=file, title="Rates", caption=caption)


def _accuracy_table(rows: ResultRows, breakdowns: Sequence[Fields]) -> Table:
    found = [one for one in breakdowns if one.get("accuracy_basis")]
    shared = in_order(one["by"] for one in found if one["accuracy_basis"] == "shared")
    caption = joined(
        "For \u201cAccuracy\u201d, each group is cross-validated over the folds with its own thresholds, as papers on",
        "RFW do. \u201cShared accuracy\u201d is at the whole list's thresholds.",
        f"So are both for {listed(shared)}, where a group lacks a kind of pair in two folds." if shared else "",
    )
    sizes, rates = {"probes": rows.tests}, ["accuracy", "shared_accuracy"]
    return _table(rows, found, "group", sizes, rates, file="accuracy-by-group", title="Accuracy", caption=caption)


def _table(
    rows: ResultRows,
    breakdowns: Sequence[Fields],
    name: str,
    sizes: dict[str, str],
    rates: Sequence[str],
    *,
    file: str,
    title: str,
    caption: str,
) -> Table:
    by_column = name == "group"
    names = ["Column", "Group"] if by_column else [name.capitalize()]
    columns = [*map(Column, names), *(Column(header.capitalize(), "count") for header in sizes.values())]
    columns += [Column(RATES[rate], "rate") for rate in rates]
    lines, any_bold = [], False
    for one in breakdowns:
        for group in one["groups"]:
            cells = [group_gaps.cell(group, rate) for rate in rates]
            any_bold |= any(cell.strong for cell in cells)
            lines.append((one, [*[one["by"]] * by_column, group["label"], *(group[size] for size in sizes), *cells]))
    bold = "Bold differs from the other groups by more than chance." * any_bold
    caption = joined(caption, rows.brackets, bold)
    return rows.table(file, f"{title} by {name}", columns, lines, caption, more_keys=len(names))
