"""Error rates at thresholds: ROC, DET, EER, the open set, deployed thresholds, and failures."""

from collections.abc import Sequence

from faceflow.report import failures
from faceflow.report.figures import Axis, Figure, Series
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, basis, bracketed, in_order, power
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import joined, listed, percentage
from faceflow.results.rates import RANKING_COMMITTEES

UNMEASURABLE = "not measurable"
FAILED = Column("Failure rate", "rate")


def sections(rows: ResultRows) -> list[Section]:
    negated = rows.summary.get("settings", {}).get("scores", "").startswith("similarities")
    sign = "The file holds similarities, negated here to give distances. For its own scale, negate each threshold."
    return [
        Section("Verification", [sign * negated, failures.finding(rows), _error_table(rows), *_error_figures(rows)]),
        Section("Thresholds", [_deployed(rows), _restored(rows), _operating_points(rows)]),
        Section("Open-set identification", [_open_set_table(rows), _open_set_figure(rows)]),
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
    return [bracketed(by_target.get(target), rate) for target in targets]


def _error_table(rows: ResultRows) -> Table:
    scored = [row for row in rows.all if row["eer"] is not None]
    targets, others = _targets(scored, "fnmr_at_fmr", "fnmr")
    columns = [
        *(Column("EER", "rate"), Column("EER threshold", "number")),
        *(Column(f"FNMR at FMR {power(target)}", "rate", missing=UNMEASURABLE) for target in targets),
        FAILED,
    ]
    lines = [
        (r, [bracketed(r, "eer"), r["eer_threshold"], *_at(r, "fnmr_at_fmr", "fnmr", targets), r["failure_rate"]])
        for r in scored
    ]
    ranking = [name for name in rows.committees if name in RANKING_COMMITTEES]
    bounds = [row["eer_bound"] or 0 for row in scored]
    bound = max([0, *bounds, *(point["fnmr_bound"] or 0 for row in scored for point in row["fnmr_at_fmr"])])
    caption = joined(
        "The equal error rate (EER), and the false non-match rate (FNMR) at fixed false match rates (FMR), over "
        f"completed comparisons. {rows.brackets}",
        others and f"FNMR is {UNMEASURABLE} at FMR {others}: there are too few impostor pairs.",
        "Committees that only rank have no such rates." if ranking else "",
        f"Impostor distances were binned, which may move a rate by {percentage(bound)} points." if bound else "",
    )
    return rows.table("verification", "Error rates", columns, lines, caption)


def _operating_points(rows: ResultRows) -> Table:
    columns = [
        *(Column("Target FMR", "rate"), Column("Threshold", "number", 5)),
        *(Column(name, "rate") for name in ("FMR", "FNMR", "FRR")),
    ]
    lines = [
        (row, [point["target"], point["threshold"], point["fmr"], bracketed(point, "fnmr"), point["frr"]])
        for row in rows.all
        for point in row["fnmr_at_fmr"]
        if point["fnmr"] is not None
    ]
    caption = "A distance at or below the threshold is accepted. The false rejection rate (FRR) includes failures."
    return rows.table(
        "thresholds", "Thresholds for each FMR", columns, lines, caption, more_keys=1, folded=len(lines) > 6
    )


def _deployed(rows: ResultRows) -> Table:
    columns = [Column("Threshold", "number"), *(Column(name, "rate") for name in ("FMR", "FNMR", "FRR")), FAILED]
    lines = [
        (
            row,
            [point["threshold"], bracketed(point, "fmr"), bracketed(point, "fnmr"), point["frr"], row["failure_rate"]],
        )
        for row in rows.all
        if (point := row["deployed"])
    ]
    bound = max((row["deployed"]["fmr_bound"] for row, _ in lines), default=0)
    caption = f"The false rejection rate (FRR) counts failures as rejections. {rows.brackets}"
    caption += f" Binned impostor distances may overstate the FMR by {percentage(bound)} points." if bound else ""
    return rows.table("deployed", "At the deployed threshold", columns, lines, caption)


def _restored(rows: ResultRows) -> Table:
    states = {"single": "single alignment", "unadjusted": "same threshold", "adjusted": "FMR restored"}
    columns = [Column("Operating point"), Column("Threshold", "number"), Column("FMR", "rate"), Column("FNMR", "rate")]
    restored = [(row, row["restored"]) for row in rows.all if row["restored"]]
    lines = [
        (row, [label, points[state]["threshold"], bracketed(points[state], "fmr"), bracketed(points[state], "fnmr")])
        for row, points in restored
        for state, label in states.items()
    ]
    bases = " or ".join(in_order(basis(points["basis"]) for _, points in restored))
    caption = (
        "A committee moves impostor distances too, so it needs a threshold of its own. Each group gives the single "
        f"alignment at its threshold ({bases}), the committee at the same threshold, and the committee at the "
        "threshold that restores the single alignment's FMR."
    )
    return rows.table("restored", "Restoring the false match rate", columns, lines, caption, more_keys=1)


def _open_set_table(rows: ResultRows) -> Table:
    searched = [row for row in rows.all if row["fnir_at_fpir"] and row["mated"]]
    targets, others = _targets(searched, "fnir_at_fpir", "fnir")
    columns = [Column("Unmated probes", "count")]
    columns += [Column(f"FNIR at FPIR {power(target)}", "rate", missing=UNMEASURABLE) for target in targets]
    lines = [(row, [row["probes"] - row["mated"], *_at(row, "fnir_at_fpir", "fnir", targets)]) for row in searched]
    caption = (
        "FNIR is the share of mated searches that miss their mate at the threshold, and FPIR the share of unmated "
        f"searches that return anyone. {rows.brackets}"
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
