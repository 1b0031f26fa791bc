"""Thresholds on the recognizer's own scale, and what they do to subjects that they were not chosen on."""

from collections.abc import Iterator, Sequence

from faceflow.report.parts import Section
from faceflow.report.rows import THRESHOLD, Fields, ResultRows, bracketed, grouped, noted
from faceflow.report.tables import Cell, Column, Table
from faceflow.report.wording import joined, percent, percent_with_interval, percentage
from faceflow.results.score_scale import ScoreScale
from faceflow.results.support import SEARCH_TARGET, WORKING_TARGETS, few

UNMEASURABLE = "not measurable"
HELD_OUT = "each pair is judged at a threshold that was chosen without its subjects"
ERROR_RATES = (
    "The false match rate (FMR) is the share of different-person pairs that are accepted, and the false non-match rate "
    "(FNMR) the share of same-person pairs that are rejected."
)
FRR = "The false rejection rate (FRR) also counts a same-person pair that could not be compared as rejected."
_TOO_LENIENT = 0.5


def section(rows: ResultRows, *more: Table) -> Section:
    return Section("Thresholds", [*advice(rows), _deployed(rows), held_out(rows), *for_strangers(rows), *more])


def advice(rows: ResultRows) -> list[str]:
    """Each recognizer's working threshold, at the single alignment of the eyes that the finding is about."""
    if rows.regions or rows.summary.get("sensitivity", {}).get("ideal"):
        return []  # nobody deploys a region, or probes with the enrolled images
    added = {one["added"] for one in rows.part("recommendations")}  # these have their own advice
    usable = grouped(
        (row["recognizer"], row) for row in rows.all if row.get("working") and row["recognizer"] not in added
    )
    return [
        _advice(rows, max(own, key=lambda row: (row["eyes"] == rows.main_eyes, row["committee"] == "single")))
        for own in usable.values()
    ]


def _advice(rows: ResultRows, row: Fields) -> str:
    working, name = row["working"], rows.system(row)
    if (point := row["deployed"] or working["held_out"]) is None or None in (working["threshold"], point["fnmr"]):
        return ""
    rule = rows.scale(row).accepted(working["threshold"])
    rates = both_errors(point)
    if row["deployed"]:
        told = f"The deployed threshold of {name}, {rule}, {rates}."
    else:
        target = WORKING_TARGETS.get(working["basis"])
        aim = f"For a false match rate of {percent(target)} with" if target else "To balance the two errors of"
        told = f"{aim} {name}, accept {rule}. On subjects that it was not chosen on, such a threshold {rates}."
    scant = few(point["false_matches"])
    return joined(
        told,
        scant and f"That false match rate rests on {scant}, so it is a rough figure.",
        for_new_people(rows.scale(row), working["threshold"], working.get("new_people")),
        _search(rows, row),
    )


def for_new_people(scale: ScoreScale, threshold: float, point: Fields | None) -> str:
    if not point or (rule := scale.accepted(point["threshold"])) == scale.accepted(threshold):
        return ""
    return (
        "Hardening has learnt from this test's people, which flatters these rates. To keep the false match rate "
        f"between two people whom it has not seen, accept {rule}. That rejects "
        f"{percent_with_interval(point['fnmr'], point['fnmr_interval'])} of genuine pairs."
    )


def _search(rows: ResultRows, row: Fields) -> str:
    if not (point := row.get("search")) or None in (point["threshold"], point["fnir"]):
        return ""
    fpir, fnir = (percent_with_interval(point[rate], point[f"{rate}_interval"]) for rate in ("fpir", "fnir"))
    if row["working"]["basis"] == "deployed":
        return f"In a search of this gallery, the threshold accepts {fpir} of strangers."
    rule = rows.scale(row).accepted(point["threshold"])
    rates = f"admits {fpir} of strangers and misses {fnir} of enrolled people"
    return f"In a search of this gallery, accept {rule}. That {rates}."


def both_errors(point: Fields) -> str:
    fmr, fnmr = (percent_with_interval(point[rate], point[f"{rate}_interval"]) for rate in ("fmr", "fnmr"))
    return f"accepts {fmr} of impostor pairs and rejects {fnmr} of genuine ones"


def scant_eer(rows: ResultRows) -> str:
    """For a finding that quotes equal error rates."""
    counts = [count for row in rows.all if rows.is_main(row) and (count := row.get("eer_false_matches")) is not None]
    scant = few(min(counts, default=None))
    return scant and f"{'One' if counts[1:] else 'The'} equal error rate rests on {scant}."


def notices(rows: ResultRows) -> list[str]:
    """A deployed threshold with the wrong sign lets nearly everyone in."""
    lenient = {
        row["recognizer"]: row for row in rows.all if ((row.get("deployed") or {}).get("fmr") or 0) > _TOO_LENIENT
    }
    return [
        f"The deployed threshold of {name} accepts {rows.scale(row).accepted(row['deployed']['threshold'])}, and so "
        f"{percent(row['deployed']['fmr'])} of impostor pairs. Check its sign and its scale."
        for name, row in lenient.items()
    ]


def _aims(row: Fields) -> Iterator[tuple[Cell, Fields]]:
    if (working := row.get("working")) and working["basis"] == "EER":
        yield "that of the EER", working
    for point in row.get("fnmr_at_fmr", ()):
        if point["fnmr"] is not None and "held_out" in point:
            yield point["target"], point


def held_out(rows: ResultRows) -> Table:
    rates = [Column(f"Held-out {name}", "rate", missing=UNMEASURABLE) for name in ("FMR", "FNMR", "FRR")]
    aims = [(row, aim, point) for row in rows.all for aim, point in _aims(row)]
    lines = [
        (row, [aim, *rows.threshold(row, point["threshold"]), *error_cells(point["held_out"])])
        for row, aim, point in aims
    ]
    caption = joined(
        "The threshold is chosen on all subjects. The held-out rates are those to expect on new subjects:",
        f"{HELD_OUT}. {ERROR_RATES} {FRR} {rows.acceptance} {rows.brackets}",
        f"Rates are {UNMEASURABLE} where too few subjects remain, or a large run kept too few candidates."
        * any(not point["held_out"] for *_, point in aims),
        "Hardening has learnt from this test's people, and needs stricter thresholds for others."
        * bool(_new_people(rows)),
    )
    columns = [Column("Target FMR", "rate"), *THRESHOLD, *rates]
    return rows.table("held-out", "Thresholds to deploy", columns, lines, caption, more_keys=1)


def for_strangers(rows: ResultRows) -> tuple[Table, Table]:
    return _for_new_pairs(rows), for_searches(rows)


def _new_people(rows: ResultRows) -> list[tuple[Fields, Fields]]:
    return [(row, point) for row in rows.all if (point := (row.get("working") or {}).get("new_people"))]


def _for_new_pairs(rows: ResultRows) -> Table:
    lines = []
    for row, point in _new_people(rows):
        working = rows.scale(row).own(row["working"]["threshold"])
        lines.append((row, [*rows.threshold(row, point["threshold"]), working, bracketed(point, "fnmr")]))
    caption = joined(
        "Hardening separates the people whom it has learnt from better than others. These stricter thresholds keep the",
        "false match rate between two people whom it has not seen. The false non-match rate (FNMR) is the share of",
        "this test's same-person pairs that they reject.",
        rows.acceptance,
        rows.brackets,
    )
    columns = [*THRESHOLD, Column("In place of", "score"), Column("FNMR", "rate")]
    return rows.table("new-people", "Hardened thresholds for new people", columns, lines, caption)


def for_searches(rows: ResultRows) -> Table:
    lines = [
        (row, [*rows.threshold(row, point["threshold"]), bracketed(point, "fpir"), bracketed(point, "fnir")])
        for row in rows.all
        if (point := row.get("search"))
    ]
    adaptive = any(grid.get("search") == "adaptive" for grid in (rows.summary.get("grids") or {}).values())
    caption = joined(
        "A search compares a stranger with every entry. So, unless it is deployed, the threshold is tightened where",
        f"needed, with the aim of accepting {percent(SEARCH_TARGET)} of strangers. Each probe stands in for one, by",
        "leaving out its mates. The threshold was chosen on these probes, and a larger gallery accepts more strangers.",
        "Where hardening has learnt from a probe's subject, the probe is taken to be as near as a stranger would be."
        * bool(_new_people(rows)),
        "Where a recommendation gives a stricter threshold, an Identifier searches with that one."
        * any(one["added"] for one in rows.part("recommendations")),
        "An adaptive search tries more alignments on real strangers, so it may accept more of them." * adaptive,
        rows.acceptance,
        rows.brackets,
    )
    columns = [*THRESHOLD, Column("Strangers accepted", "rate"), Column("Mates missed", "rate")]
    return rows.table("searching", "Thresholds for searching this gallery", columns, lines, caption)


def error_cells(point: Fields | None) -> Sequence[Cell]:
    """FMR, FNMR and FRR."""
    return noted(point, "fmr"), bracketed(point, "fnmr"), point.get("frr") if point else None


def _deployed(rows: ResultRows) -> Table:
    columns = [*THRESHOLD, *(Column(name, "rate") for name in ("FMR", "FNMR", "FRR", "Failure rate"))]
    # The first release's pair lists have these rates in the row itself.
    points = [(row, point) for row in rows.all if "fmr" in (point := row.get("deployed", row) or {})]
    lines = [
        (row, [*rows.threshold(row, point.get("threshold")), *error_cells(point), row.get("failure_rate")])
        for row, point in points
    ]
    bound = max((point.get("fmr_bound", 0) for _, point in points), default=0)
    caption = joined(ERROR_RATES, FRR, rows.acceptance, rows.brackets)
    caption += f" Binned impostor distances may overstate the FMR by {percentage(bound)} points." if bound else ""
    return rows.table("deployed", "At the deployed threshold", columns, lines, caption)
