"""Rates by group of tests: by a column of the manifest, by time lapse, or by any other breakdown."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from faceflow.report import group_gaps, overlays
from faceflow.report.figures import Axis, Figure, Panel, Series, beside
from faceflow.report.group_gaps import RATES
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, basis, grouped, in_order
from faceflow.report.tables import Column, Table
from faceflow.report.wording import counted, joined, listed, number
from faceflow.results.rates import FALSE_MATCHES
from faceflow.results.support import ENOUGH_ERRORS

_AXES = RATES | {"fnmr": "False non-match rate", "fmr": "False match rate", "fmr_within": "False match rate"}
RANGES = {
    "time_lapse": (" days", "Time lapse (days)"),
    "localisation": (" % of eye distance", "Eye error (% of eye distance)"),
}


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
    panel = Panel(Axis("Time lapse (days)"), Axis("Probes", whole=True), [histogram(days)], "Time lapse")
    return Section("Time lapse", [told, *breakdown(rows, "time_lapse", "time lapse", [panel])])


def breakdown(rows: ResultRows, kind: str, name: str, first_panels: list[Panel]) -> tuple[Figure, Table]:
    """The plot is of rank 1 or, where nothing is ranked, of FNMR."""
    found, file = [one for one in rows.part("breakdowns") if one["kind"] == kind], "by-" + name.replace(" ", "-")
    figure = _figure(rows, found, _main_rate(found), file, name)
    if first_panels and not figure.panels:
        figure = Figure(file, first_panels[0].title, [], f"There are no two groups to compare by {name}.")
    return replace(figure, panels=[*first_panels, *figure.panels]), _group_table(rows, found, file, name)


def _main_rate(breakdowns: Sequence[Fields]) -> str:
    return "rank1" if _measured(breakdowns, "rank1") else "fnmr"


def _plotted(rows: ResultRows, breakdowns: Sequence[Fields]) -> list[Fields]:
    return overlays.main_region(rows, overlays.main_committees(rows, overlays.main_eyes(rows, breakdowns)))


def _measured(breakdowns: Sequence[Fields], rate: str) -> bool:
    return any(group.get(rate) is not None for one in breakdowns for group in one["groups"])


def _differs(breakdowns: Sequence[Fields], rate: str, other: str) -> bool:
    """Whether `rate` says anything that `other` does not."""
    return any(group.get(rate) not in (None, group.get(other)) for one in breakdowns for group in one["groups"])


def _figure(rows: ResultRows, breakdowns: Sequence[Fields], rate: str, file: str, name: str) -> Figure:
    """Every column and every recognizer, with the eyes and committees of the finding."""
    measured = [one for one in breakdowns if len(one["groups"]) > 1 and _measured([one], rate)]
    drawn = _plotted(rows, measured)
    panels = [
        panel for own in grouped((one["by"], one) for one in drawn).values() for panel in _panels(rows, own, rate)
    ]
    undrawn = [by for by in in_order(one["by"] for one in breakdowns) if all(one["by"] != by for one in drawn)]
    sizes = f"mated {rows.tests}" if rate in ("rank1", "fnmr") else rows.tests
    caption = joined(
        f"Lines are {rows.intervals}. Beside each group stands its number of {sizes}.",
        _threshold(drawn) if rate.startswith("f") else "",
        _scant(drawn) if rate == "fmr" else "",
        f"There are no two groups to compare by {listed(undrawn)}." * bool(undrawn),
        overlays.scope(rows, drawn, measured),
    )
    return Figure(file, f"{_AXES[rate]} by {name}", panels, caption)


def _panels(rows: ResultRows, breakdowns: Sequence[Fields], rate: str) -> Iterator[Panel]:
    """Of one column. The FMR within the groups stands beside the FMR."""
    rates = {rate: ""}
    if rate == "fmr" and _differs(breakdowns, "fmr_within", "fmr"):
        rates = {"fmr": "all impostors", "fmr_within": "impostors of that group"}
    x = Axis(_AXES[rate], True, limits=(0, None), spans=[0.1] * (rate == "fnmr"))
    x = replace(x, limits=(None, 1), spans=[0.9]) if rate in ("rank1", "accuracy") else x
    for setting, marks in overlays.recognizers_together(rows, breakdowns).items():
        groups = {group["label"]: group for one, _ in marks for group in one["groups"]}
        lines = {label: line for line, label in enumerate(groups)}
        y = _group_axis(marks[0][0], groups.values(), "mated" if rate in ("rank1", "fnmr") else "probes")
        for own, impostors in rates.items():
            dots = []
            for at, (one, mark) in enumerate(marks):
                values, intervals = ([group.get(key) for group in one["groups"]] for key in (own, f"{own}_interval"))
                places = [lines[group["label"]] + beside(at, len(marks)) for group in one["groups"]]
                dots.append(replace(mark, x=values, y=places, kind="dots", intervals=intervals))
            yield Panel(x, y, dots, ", ".join(filter(None, (setting, impostors))))


def _group_axis(one: Fields, groups: Collection[Fields], size: str) -> Axis:
    """The unit of ranges moves from their names to the axis."""
    unit, label = RANGES.get(one["kind"], ("", one["by"]))
    names = [group["label"].removesuffix(unit) for group in groups]
    if unit:
        names = [name.removeprefix("over ") if " to " in name else name for name in names]
    sized = [f"{name} ({group[size]:,})" for name, group in zip(names, groups, strict=True)]
    return Axis(label, names=sized, reverse=True)


def _threshold(breakdowns: Sequence[Fields]) -> str:
    bases = " or ".join(in_order(basis(one["basis"]) for one in breakdowns if one["threshold"] is not None))
    return bases and f"A system judges all groups at the same threshold ({bases})."


def _accepted(rows: ResultRows, breakdowns: Sequence[Fields]) -> str:
    known = _plotted(rows, [one for one in breakdowns if one["threshold"] is not None])
    main = {rows.system(one): rows.scale(one).accepted(one["threshold"]) for one in known}
    each = [accepted + f" for {system}" * (len(rows.all) > 1) for system, accepted in main.items()]
    return f"It accepts {'; '.join(each)}." if each else ""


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
        "FNMR is the false non-match rate, and FMR the false match rate." * ("fnmr" in rates),
        _threshold(breakdowns),
        _accepted(rows, breakdowns),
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
        "For \u201cAccuracy\u201d, each group has thresholds of its own, cross-validated over the folds, as is usual",
        "on the RFW benchmark. For \u201cShared accuracy\u201d, all groups have the thresholds of the whole list.",
        f"By {listed(shared)}, a group has too few pairs for its own thresholds, so both are shared." * bool(shared),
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
