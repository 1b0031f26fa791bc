"""Error rates at thresholds: ROC, DET, EER, the open set, deployed thresholds, and failures."""

from collections.abc import Sequence

from faceflow.report import deploying, failures, rate_curves
from faceflow.report.deploying import UNMEASURABLE
from faceflow.report.parts import Section
from faceflow.report.rows import THRESHOLD, Fields, ResultRows, basis, bracketed, in_order, noted, power
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import joined, listed, percentage
from faceflow.results.rates import RANKING_COMMITTEES

FAILED = Column("Failure rate", "rate")
_OPEN_SET_RATES = (
    "The false negative identification rate (FNIR) is the share of searches for an enrolled subject that miss them. "
    "The false positive identification rate (FPIR) is the share of searches for a stranger that return someone."
)


def sections(rows: ResultRows) -> list[Section]:
    curves, open_set = rate_curves.verification(rows, rows.part("curves")), rate_curves.open_set(rows)
    return [
        deploying.section(rows, _restored(rows)),
        Section("Verification", [failures.finding(rows), _error_table(rows), *curves, _points(rows)]),
        Section("Open-set identification", [_open_set_thresholds(rows), _open_set_table(rows), open_set]),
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
        deploying.ERROR_RATES,
        "The equal error rate (EER) is where the two are equal. Comparisons that failed are left out.",
        rows.brackets,
        others and f"FNMR is {UNMEASURABLE} at FMR {others}: there are too few impostor pairs.",
        "Votes only rank the subjects, so they have no such rates." if ranking else "",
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
    caption = joined(
        "Each threshold meets its target on the very subjects that it is measured on here, so on new subjects the FMR",
        "may be higher.",
        deploying.ERROR_RATES,
        deploying.FRR,
        rows.acceptance,
    )
    return rows.table(
        "thresholds", "Thresholds at fixed false match rates", columns, lines, caption, more_keys=1, folded=True
    )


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
        "Eye perturbation also brings impostors closer, so it needs a threshold of its own. Each committee has three",
        f"lines. The first is the single alignment at its threshold ({bases}). The second is the committee at that",
        "same threshold. The third is the committee at the threshold that restores the false match rate (FMR) of the",
        f"first. FNMR is the false non-match rate. Unless a threshold was given, {deploying.HELD_OUT}.",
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
        f"{_OPEN_SET_RATES} The thresholds suit this gallery only. The held-out rates are those to expect on new "
        "subjects: each search is judged at a threshold that was chosen without its subject. "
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
    caption = f"{_OPEN_SET_RATES} {rows.brackets}"
    caption += f" FNIR is {UNMEASURABLE} at FPIR {others}: there are too few unmated probes." if others else ""
    return rows.table("open-set", "Open-set error rates", columns, lines, caption)


def failure_section(rows: ResultRows) -> Section:
    firsts = rows.setups.values()
    columns = [
        *(Column("Probes", "count"), Column("Failed", "count"), Column("Failure to acquire", "rate")),
        *(Column("Gallery", "count"), Column("Not enrolled", "count"), Column("Failure to enrol", "rate")),
    ]
    keys = ("gallery", "gallery_failed", "failure_to_enrol")
    acquiring = "failure_to_acquire" if "failure_to_acquire" in rows.all[0] else "failure_rate"  # in earlier runs
    lines = [(row, [row["probes"], row["failed"], bracketed(row, acquiring), *map(row.get, keys)]) for row in firsts]
    caption = (
        "A probe that failed counts as a miss in the rates of identification and in the false rejection rate. It is "
        "left out of the false match rate, the false non-match rate and the equal error rate."
    )
    reasons = [(row, list(reason)) for row in firsts for reason in row["failures"].items()]
    by_reason = [Column("Reason"), Column("Probes", "count")]
    tables = [
        rows.table("failures", "Failures to acquire and to enrol", columns, lines, caption, committees=False),
        rows.table("failure-reasons", "Why probes failed", by_reason, reasons, "", committees=False, more_keys=1),
        failures.table(rows),
    ]
    return Section("Failures", tables)
