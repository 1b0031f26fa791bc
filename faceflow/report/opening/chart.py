"""The opening chart: a line for each system, with its rate and interval."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from faceflow.report import names
from faceflow.report.figures import Axis, Figure, Panel, Series, beside
from faceflow.report.opening.gauge import Gauge
from faceflow.report.rows import Fields, in_order, key_of
from faceflow.report.tables import Bracketed
from faceflow.report.wording import capitalised, joined, listed

_MOST_LINES = 10  # unless there are more recognizers


def of_systems(gauge: Gauge) -> Figure | None:
    """Each recognizer with each source of eyes, from the best, without and with perturbation."""
    rows = gauge.rows
    ranked = dict.fromkeys([*(row["recognizer"] for row in gauge.contestants()), *rows.recognizers])
    sources = rows.eyes if len(ranked) * len(rows.eyes) <= _MOST_LINES else [rows.main_eyes]
    plain = [row for name in ranked for eyes in sources if (row := gauge.plain(name, eyes))]
    singles = [row if row["committee"] == "single" else None for row in plain]
    marks = {"": singles}
    if committees := {name: one for name in ranked if (one := rows.committee_of(name)) != "single"}:
        label = f"eyes perturbed, {listed(map(names.committee, in_order(committees.values())), 'or')}"
        perturbed = [rows.by_key.get((name, eyes, committees.get(name, ""))) for name, eyes, _ in map(key_of, plain)]
        marks = {"single alignment": singles, label: perturbed} if any(singles) else {label: perturbed}
    values = {label: [gauge.value(row) if row else Bracketed(None) for row in own] for label, own in marks.items()}
    told = f"With {rows.eyes_in_words(sources[0])}; the tables have the other sources." * (sources != rows.eyes)
    return dots(gauge, {rows.title(row) if sources[1:] else row["recognizer"]: row for row in plain}, values, told)


def dots(
    gauge: Gauge, lines: Mapping[str, Fields], marks: Mapping[str, Sequence[Bracketed]], told: str = ""
) -> Figure | None:
    """`lines` has a result row by each name. Of two `marks`, the first is the paler. A lone value needs no chart."""
    series = []
    for at, (label, values) in enumerate(marks.items()):
        is_reference = int(at < len(marks) - 1)
        kind = Series([], [], label, "dots", None, dash=is_reference, shade=is_reference)
        for line, (row, one) in enumerate(zip(lines.values(), values, strict=True)):
            place, colour = line + beside(at, len(marks)), gauge.rows.colour(row["recognizer"])
            series.append(replace(kind, x=[one.value], y=[place], label="", colour=colour, intervals=[one.interval]))
        series.append(kind)  # for the legend, which shows the shape in grey
    if sum(value is not None for one in series for value in one.x) < 2:
        return None
    rate = capitalised(gauge.name.removeprefix("the "))
    panel = Panel(Axis(rate, percent=True), Axis(names=list(lines), reverse=True), series)
    better = f"{'Higher' if gauge.merit(1) > gauge.merit(0) else 'Lower'} is better."
    caption = joined(better, f"Lines are {gauge.rows.intervals}.", told)
    return Figure("comparison", f"{rate}, by system", [panel], caption, png=True)
