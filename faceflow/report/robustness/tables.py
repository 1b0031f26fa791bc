"""The robustness page's tables, but for its card."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from faceflow.experiment.axes import CLEAN, DEGRADED, condition_name
from faceflow.report import wording
from faceflow.report.deploying import ERROR_RATES
from faceflow.report.robustness.card import level_cell
from faceflow.report.robustness.sweep import Sweep, system_of
from faceflow.report.rows import (
    LONG_TABLE,
    THRESHOLD,
    Fields,
    basis,
    bracketed,
    grouped,
    in_order,
    is_significant,
    noted,
    power,
)
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.results.rates import FACTORS, rows_of, worsening

_SHARES = [Column("Whole loss", "points"), Column("Recognizer's share", "points"), Column("Locator's share", "points")]
_PICTURE = Column("Points found in")
_BOLD = "Bold is more than chance explains, with no correction for the many tests."


def _pictures(entry: Fields) -> str:
    return f"{entry['located']} picture"


def _shares(sweep: Sweep, system: Fields, condition: str) -> list[Cell]:
    whole = sweep.row(system, condition)
    return [sweep.loss(whole), sweep.loss(sweep.row(system, condition, CLEAN)), sweep.loss(whole, "locator_change")]


def _share_caption(sweep: Sweep) -> str:
    return (
        f"A loss is how much worse {sweep.rate_name} is than on clean probes. The recognizer's share is the loss when "
        "the face is aligned by the points of the clean picture. The locator's share is what is added when the points "
        "are found again in the degraded picture."
    )


def _is_split(sweep: Sweep, systems: Iterable[Fields], conditions: Iterable[str]) -> bool:
    rows = (sweep.row(system, condition) for condition in conditions for system in systems)
    return any(sweep.loss(row, "locator_change").value is not None for row in rows)


def blame(sweep: Sweep) -> Table:
    lines: list[list[Cell]] = []
    for system in sweep.shown:
        for side in sweep.sides:
            if not (point := sweep.breaking_point(system, side)) or point["broken"] is None:
                continue
            if _is_split(sweep, [system], [condition := condition_name(side.axis, side.past(point))]):
                failed = (sweep.row(system, condition) or {})["failed"]
                names: list[Cell] = [sweep.key(system), side.title, side.past(point)]
                lines.append([*names, *_shares(sweep, system, condition), failed])
    columns = [sweep.column, Column("Poor capture"), Column("Level", "number"), *_SHARES]
    columns.append(Column(f"Failed {sweep.clean.tests}", "count"))
    told = "Each poor capture is at its first measured level past the breaking point, in that point's units."
    caption = wording.joined(told, _share_caption(sweep), sweep.scope, sweep.clean.brackets, _BOLD)
    return Table("blame", "Locator or recognizer", columns, lines, caption, 2)


def breaking_points(sweep: Sweep) -> Table:
    found = {one["located"] for one in sweep.about["breaking_points"]}
    pictures = [located for located in (DEGRADED, CLEAN) if located in found]
    lines = [
        (system, [side.label, *(level_cell(side, sweep.breaking_point(system, side, one)) for one in pictures)])
        for system in sweep.clean.all
        for side in sweep.sides
        if sweep.breaking_point(system, side)
    ]
    columns = [Column("Poor capture"), *(Column(f"With the {one} picture's points", "level") for one in pictures)]
    caption = (
        f"The level at which {sweep.rate_name} is {sweep.allowed} worse than on clean probes, interpolated between two "
        f"measured levels. {sweep.clean.brackets} No interval goes beyond the harshest level that was measured."
    )
    return sweep.clean.table("breaking-points", "Every breaking point", columns, lines, caption, more_keys=1)


def losses_table(sweep: Sweep, name: str, title: str, header: str, conditions: Mapping[str, str]) -> Table:
    """Of every system, under `conditions` with their labels."""
    is_split = _is_split(sweep, sweep.clean.all, conditions)
    lines = [
        (system, [label, sweep.value(row), *_shares(sweep, system, condition)[: 3 if is_split else 1], row["failed"]])
        for system in sweep.clean.all
        for condition, label in conditions.items()
        if (row := sweep.row(system, condition))
    ]
    columns = [Column(header), Column(sweep.rate_title, "rate"), *(_SHARES if is_split else [Column("Loss", "points")])]
    columns.append(Column(f"Failed {sweep.clean.tests}", "count"))
    caption = wording.joined(_share_caption(sweep) * is_split, sweep.clean.brackets, _BOLD)
    return sweep.clean.table(name, title, columns, lines, caption, more_keys=1)


def means(sweep: Sweep) -> Table:
    found = sweep.about["means"]
    rates = list(dict.fromkeys(rate for one in found for rate in one["mvce"]))
    columns = [_PICTURE, *(Column(f"mVCE at FMR {power(float(rate.partition('@')[2]))}", "rate") for rate in rates)]
    lines = [(one, [_pictures(one), *map(one["mvce"].get, rates), one["mcei"]]) for one in found]
    caption = (
        "Two summaries from the DecordFace benchmark. Each is a mean over the levels of a poor capture, and then over "
        "the poor captures. mVCE is the mean false non-match rate, where a face that was not found counts as an error; "
        "lower is better. mCEI is the mean cosine between a probe's clean and degraded templates; higher is better. "
        "Both depend on the levels, so compare only runs with the same ones."
    )
    columns.append(Column("mCEI", "number", 3))
    return sweep.clean.table(
        "means", "Means over all poor captures (mVCE and mCEI)", columns, lines, caption, more_keys=1
    )


def every_row(sweep: Sweep) -> Table:
    rows = [row for own in grouped((system_of(row), row) for row in rows_of(sweep.summary)).values() for row in own]
    main = "rank1" if sweep.clean.tests == "probes" else "accuracy"

    def cells(row: Fields) -> Sequence[Cell]:
        point = row.get("deployed")
        errors = bracketed(point, "fnmr"), bracketed(point, "fmr"), bracketed(point, "frr")
        return [row["condition"], row["located"], bracketed(row, main), bracketed(row, "eer"), *errors, row["failed"]]

    rates = ("Rank 1" if main == "rank1" else "Accuracy", "EER", "FNMR", "FMR", "FRR")
    columns = [Column("Condition"), Column("Located"), *(Column(rate, "rate") for rate in rates)]
    columns.append(Column("Failed", "count"))
    caption = (
        "\u201cLocated\u201d is the picture in which the points were found. FNMR, FMR and FRR are at the clean "
        f"threshold, and the FRR counts failures as rejections. {sweep.clean.brackets}"
    )
    lines = [(row, cells(row)) for row in rows]
    return sweep.clean.table("results", "Every result", columns, lines, caption, more_keys=2)


def thresholds(sweep: Sweep) -> Table:
    """The clean rates beside the highest FMR, which is what lets impostors in."""
    lines = []
    for system in sweep.clean.all:
        rows = [sweep.row(system, condition) for condition in (CLEAN, *sweep.conditions)]
        points = {row["condition"]: row["deployed"] for row in rows if row and row.get("deployed")}
        if points and (clean := system.get("deployed")):
            worst = max(points, key=lambda condition: points[condition]["fmr_interval"] or [0])
            rates = bracketed(clean, "fnmr"), noted(clean, "fmr"), noted(points[worst], "fmr")
            lines.append((system, [*sweep.clean.threshold(system, clean["threshold"]), *rates, worst]))
    columns = [*THRESHOLD, *(Column(name, "rate") for name in ("Clean FNMR", "Clean FMR", "Highest FMR"))]
    columns.append(Column("Under"))
    bases = " or ".join(in_order(basis(system["working"]["basis"]) for system, _ in lines if system["working"]))
    caption = wording.joined(
        f"Each threshold is set once, for the clean probes ({bases}), and kept under every condition.",
        sweep.clean.acceptance,
        ERROR_RATES,
        "Some conditions leave few faces, so the highest FMR is the one whose interval starts highest.",
        sweep.clean.brackets,
    )
    return sweep.clean.table("clean-thresholds", "Thresholds set on the clean probes", columns, lines, caption)


def _contests(sweep: Sweep) -> Iterator[tuple[tuple[tuple[str, ...], ...], tuple[str, str, Fields]]]:
    """For whole systems that differ in one factor: the condition, the rate, and its change."""
    for one in sweep.summary.get("differences", ()):
        pair = one["first"], one["second"]
        rate = next((rate for rate in (sweep.rate, "accuracy", "eer") if one.get(rate)), None)
        is_whole = all((sweep.row(row, row["condition"]) or {}).get("located") == row["located"] for row in pair)
        if rate and is_whole and sum(pair[0][factor] != pair[1][factor] for factor in FACTORS) == 1:
            yield tuple(map(system_of, pair)), (pair[0]["condition"], rate, one[rate])


def contests(sweep: Sweep) -> Table:
    lines: list[list[Cell]] = []
    keyed = sweep.clean.keyed
    words = {keyed.system(system): sweep.clean.system(system) for system in keyed.all}
    for pair, found in grouped(_contests(sweep)).items():
        real = [worsening(rate, change["difference"]) for _, rate, change in found if is_significant(change)]
        condition, rate, change = max(found, key=lambda one: abs(one[2]["difference"]))
        widest = Bracketed(change["difference"], change["interval"], is_significant(change))
        counts = [sum(worse > 0 for worse in real), sum(worse < 0 for worse in real), len(found) - len(real)]
        names = (keyed.system(dict(zip(FACTORS, system, strict=True))) for system in pair)
        lines.append([*names, *counts, widest, f"{_RATE_NAMES[rate]}, {condition}"])
    columns = [Column("First", words=words), Column("Second", words=words)]
    columns += [Column(header, "count") for header in ("First is better", "Second is better", "Too close")]
    columns += [Column("Second less first, at its widest", "points"), Column("Rate and condition")]
    caption = (
        "How many conditions each system wins, by a paired test over subjects with no correction for the many tests. "
        f"{sweep.clean.brackets} summary.json has every difference."
    )
    return Table("contests", "One system against another", columns, lines, caption, 2, len(lines) > LONG_TABLE)


_RATE_NAMES = {"rank1": "rank 1", "frr": "FRR", "accuracy": "accuracy", "eer": "EER"}


def lost_faces(sweep: Sweep) -> Table:
    """A line for each recognizer, source of eyes and axis, since a line for each level would hide the pattern."""
    axes = [(side.title, side.conditions) for side in sweep.sides] + [(name, [name]) for name in sweep.named]
    lines = []
    for system in sweep.clean.setups.values():
        for title, conditions in axes:
            rows = [row for condition in conditions if (row := sweep.row(system, condition))]
            if worse := [row for row in rows if row["failed"] > system["failed"]]:
                worst = max(reversed(worse), key=lambda row: row["failed"])
                reasons = worst.get("failures") or {}
                reason = max(reasons, key=reasons.__getitem__, default=None)
                share = worst["failed"] / worst[sweep.clean.tests]
                first = worse[0]["condition"]
                lines.append((system, [title, first, worse[0]["failed"], worst["condition"], share, reason]))
    columns = [Column("Poor capture"), Column("First at"), Column("Failed there", "count"), Column("Most at")]
    columns += [Column("Failed there", "rate"), Column("Main reason")]
    caption = (
        f"Where more {sweep.clean.tests} fail than with clean pictures. Each counts as an error in {sweep.rate_name}."
    )
    return sweep.clean.table(
        "lost-faces", "Faces that are lost", columns, lines, caption, committees=False, more_keys=1
    )
