"""Error rates at thresholds: ROC, DET, EER, the open set, deployed thresholds, and failures."""

from collections.abc import Sequence

from faceflow.report import deploying, failures
from faceflow.report.deploying import UNMEASURABLE
from faceflow.report.figures import Axis, Figure, Series
from faceflow.report.parts import Section
from faceflow.report.rows import THRESHOLD, Fields, ResultRows, basis, bracketed, in_order, noted, power
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import joined, listed, percentage
from faceflow.results.rates import RANKING_COMMITTEES

FAILED = Column("Failure rate", "rate")


def sections(rows: ResultRows) -> list[Section]:
    return [
        deploying.section(rows, _restored(rows)),
        Section("Verification", [failures.finding(rows), _error_table(rows), *_error_figures(rows), _points(rows)]),
        Section("Open-set identification", [_open_set_thresholds(rows), _open_set_table(rows), _open_set_figure(rows)]),
    ]


def _least(rows: ResultRows, rate: str, at_most: float) -> float:
    """The least value above 0 on any curve, so that all panels share their axes."""
    return min([at_most, *(value for curve in rows.part("curves") for value in curve[rate] if value > 0)])


def _error_figures(rows: ResultRows) -> list[Figure]:
    fmr, fnmr = _least(rows, "fmr", 0.01), _least(rows, "fnmr", 0.01)
    worst = max([0.05, *(rate for curve in rows.part("curves") for rate in curve["fnmr"][1:])])
    roc = rows.panels(
        rows.part("curves"),
        Axis("False match rate", True, "log", (fmr, 1)),
        Axis("True match rate", True, limits=(1 - worst, 1)),
        lambda curve: Series(curve["fmr"], [1 - rate for rate in curve["fnmr"]]),
    )
    det = rows.panels(
        rows.part("curves"),
        Axis("False match rate", True, "probit", (fmr, 0.8)),
        Axis("False non-match rate", True, "probit", (fnmr, min(max(worst, 0.5), 0.95))),
        lambda curve: Series(curve["fmr"], curve["fnmr"]),
    )
    scales = "The same on normal-deviate axes, where lower is better. A rate of 0 lies off the plot."
    return [
        Figure("roc", "Receiver operating characteristic (ROC)", roc, "Over all thresholds. Higher is better."),
        Figure("det", "Detection error trade-off (DET)", det, scales),
    ]


def _targets(rows: Sequence[Fields], points: str, rate: str) -> tuple[list[float], str]:
    """The targets that some row can measure, and the others in words."""
    known = dict.fromkeys(point["target"] for row in rows for point in row[points])
    measured = {point["target"] for row in rows for point in row[points] if point[rate] is not None}
    others = [power(target) for target in known if target not in measured]
    return [target for target in known if target in measured], listed(others)


def _at(row: Fields, points: str, rate: str, targets: list[float]) -> list[Cell]:
    by_target = {point["target"]: point for point in row[points]}
    errors = "false_alarms" if rate == "fnir" else "false_matches"
    return [noted(by_target.get(target), rate, errors) for target in targets]


def _error_table(rows: ResultRows) -> Table:
    scored = [row for row in rows.all if row["eer"] is not None]
    targets, others = _targets(scored, "fnmr_at_fmr", "fnmr")
    columns = [
        *(Column("EER", "rate"), Column("Scale"), Column("EER threshold", "score")),
        *(Column(f"FNMR at FMR {power(target)}", "rate", missing=UNMEASURABLE) for target in targets),
        FAILED,
    ]
    lines = [
        (
            row,
            [
                *(noted(row, "eer", "eer_false_matches"), *rows.threshold(row, row["eer_threshold"])),
                *(*_at(row, "fnmr_at_fmr", "fnmr", targets), row["failure_rate"]),
            ],
        )
        for row in scored
    ]
    ranking = [name for name in rows.committees if name in RANKING_COMMITTEES]
    bounds = [row["eer_bound"] or 0 for row in scored]
    bound = max([0, *bounds, *(point["fnmr_bound"] or 0 for row in scored for point in row["fnmr_at_fmr"])])
    caption = joined(
        "Points of the curve, as papers quote them: the equal error rate (EER), and the false non-match rate (FNMR) at "
        f"fixed false match rates (FMR), over completed comparisons. {rows.brackets}",
        others and f"FNMR is {UNMEASURABLE} at FMR {others}: there are too few impostor pairs.",
        "Committees that only rank have no such rates." if ranking else "",
        f"Impostor distances were binned, which may move a rate by {percentage(bound)} points." if bound else "",
    )
    return rows.table("verification", "Error rates", columns, lines, caption)


def _points(rows: ResultRows) -> Table:
    columns = [Column("Target FMR", "rate"), *THRESHOLD, *(Column(name, "rate") for name in ("FMR", "FNMR", "FRR"))]
    lines = [
        (row, [point["target"], *rows.threshold(row, point["threshold"]), *deploying.error_cells(point)])
        for row in rows.all
        for point in row["fnmr_at_fmr"]
        if point["fnmr"] is not None
    ]
    caption = f"On the subjects that chose each threshold, which flatters the FMR. {rows.acceptance}"
    return rows.table("thresholds", "Points of the curve", columns, lines, caption, more_keys=1, folded=True)


def _restored(rows: ResultRows) -> Table:
    states = {"single": "single alignment", "unadjusted": "same threshold", "adjusted": "FMR restored"}
    restored = [(row, row["restored"]) for row in rows.all if row["restored"]]
    lines, read_off = [], False
    for row, points in restored:
        for state, label in states.items():
            point, is_given = points[state], points["basis"] == "deployed" and state != "adjusted"
            read_off |= not (is_given or point.get("held_out"))
            label += "" if is_given or point.get("held_out") else " (not held out)"
            rates = deploying.error_cells(point.get("held_out") or point)[:2]
            lines.append((row, [label, *rows.threshold(row, point["threshold"]), *rates]))
    bases = " or ".join(in_order(basis(points["basis"]) for _, points in restored))
    caption = joined(
        "A committee moves impostor scores too, so it needs a threshold of its own. Each group gives the single "
        f"alignment at its threshold ({bases}), the committee at the same threshold, and the committee at the "
        f"threshold that restores the single alignment's FMR. Unless a threshold was given, {deploying.HELD_OUT}.",
        "A line that is not held out has the rates of the subjects that chose its threshold." * read_off,
    )
    columns = [Column("Operating point"), *THRESHOLD, Column("FMR", "rate"), Column("FNMR", "rate")]
    return rows.table("restored", "Restoring the false match rate", columns, lines, caption, more_keys=1)


def _open_set_thresholds(rows: ResultRows) -> Table:
    rates = [Column(f"Held-out {name}", "rate", missing=UNMEASURABLE) for name in ("FPIR", "FNIR")]
    lines = []
    for row in rows.all:
        for point in row["fnir_at_fpir"]:
            if point["fnir"] is not None and "held_out" in point:
                held = noted(point["held_out"], "fpir", "false_alarms"), bracketed(point["held_out"], "fnir")
                lines.append((row, [point["target"], *rows.threshold(row, point["threshold"]), *held]))
    caption = (
        "For this gallery. Each search is judged at the threshold that is chosen without its subject's searches. "
        f"{rows.acceptance} {rows.brackets}"
    )
    columns = [Column("Target FPIR", "rate"), *THRESHOLD, *rates]
    return rows.table("open-set-held-out", "Open-set thresholds to deploy", columns, lines, caption, more_keys=1)


def _open_set_table(rows: ResultRows) -> Table:
    searched = [row for row in rows.all if row["fnir_at_fpir"] and row["mated"]]
    targets, others = _targets(searched, "fnir_at_fpir", "fnir")
    columns = [Column("Unmated probes", "count")]
    columns += [Column(f"FNIR at FPIR {power(target)}", "rate", missing=UNMEASURABLE) for target in targets]
    lines = [(row, [row["probes"] - row["mated"], *_at(row, "fnir_at_fpir", "fnir", targets)]) for row in searched]
    caption = (
        "Points of the curve. FNIR is the share of mated searches that miss their mate at the threshold, and FPIR the "
        f"share of unmated searches that return anyone. {rows.brackets}"
    )
    caption += f" FNIR is {UNMEASURABLE} at FPIR {others}: there are too few unmated probes." if others else ""
    return rows.table("open-set", "Open-set error rates", columns, lines, caption)


def _open_set_figure(rows: ResultRows) -> Figure:
    x = Axis("False positive identification rate", True, "log", (_least(rows, "fpir", 0.1), 1))
    highest = max([0.05, *(rate for curve in rows.part("curves") for rate in curve["fnir"])])
    y = Axis("FNIR", True, limits=(0, highest))
    panels = rows.panels(rows.part("curves"), x, y, lambda curve: Series(curve["fpir"], curve["fnir"]))
    return Figure("open-set", "FNIR against FPIR", panels, "Over all thresholds. Lower is better.")


def failure_section(rows: ResultRows) -> Section:
    firsts = rows.setups.values()
    columns = [
        *(Column("Probes", "count"), Column("Failed", "count"), Column("Failure to acquire", "rate")),
        *(Column("Gallery", "count"), Column("Not enrolled", "count"), Column("Failure to enrol", "rate")),
    ]
    keys = ("gallery", "gallery_failed", "failure_to_enrol")
    acquiring = "failure_to_acquire" if "failure_to_acquire" in rows.all[0] else "failure_rate"  # in earlier runs
    lines = [(row, [row["probes"], row["failed"], bracketed(row, acquiring), *map(row.get, keys)]) for row in firsts]
    caption = "A failed probe is a miss in the CMC, FNIR and FRR. It stays out of FMR, FNMR and EER."
    reasons = [(row, list(reason)) for row in firsts for reason in row["failures"].items()]
    by_reason = [Column("Reason"), Column("Probes", "count")]
    tables = [
        rows.table("failures", "Failures to acquire and to enrol", columns, lines, caption, committees=False),
        rows.table("failure-reasons", "Why probes failed", by_reason, reasons, "", committees=False, more_keys=1),
        failures.table(rows),
    ]
    return Section("Failures", tables)
