"""The comparisons that failed, told alike on every study's page."""

from faceflow.report.rows import Fields, ResultRows
from faceflow.report.tables import Column, Table
from faceflow.report.wording import capitalised, counted, joined, listed, percent
from faceflow.results.rates import lost_comparisons

_COLUMNS = {
    "failed_genuine": Column("Genuine", "count"),
    "genuine_failure_rate": Column("Share of genuine", "rate"),
    "failed_impostors": Column("Impostor", "count"),
    "impostor_failure_rate": Column("Share of impostor", "rate"),
    "unscored_comparisons": Column("Between usable images", "count"),
    "failure_rate": Column("Failure rate", "rate"),
}


def table(rows: ResultRows) -> Table:
    """Of the result rows that lost a comparison."""
    lines = [(row, [row[key] for key in _COLUMNS]) for row in rows.all if row.get("failed_comparisons")]
    caption = (
        "Comparisons that gave no score, because an image failed or the comparison itself did. They stay out of FMR, "
        "FNMR and EER, which look better if the hard ones are lost."
    )
    return rows.table("failed-comparisons", "Failed comparisons", [*_COLUMNS.values()], lines, caption)


def unusable(rows: ResultRows) -> str:
    """The sources of eyes and the recognizers that never gave a score. They take no part in a comparison."""
    failed = f"every {rows.tests.removesuffix('s')} failed"
    if not rows.working:
        return f"Nothing could be recognised: {failed}."
    eyes, names = ({row.get(factor) for row in rows.working} for factor in ("eyes", "recognizer"))
    dead = {
        "with": [rows.eyes_in_words(one) for one in rows.eyes if one not in eyes],
        "for": [one for one in rows.recognizers if one not in names],
    }
    return joined(*(capitalised(f"{failed} {word} {listed(own)}.") for word, own in dead.items() if own))


def most_failed(rows: ResultRows, noun: str, fate: str) -> str:
    """How many tests failed, among the rows that work."""
    worst = max(rows.working, key=lambda row: row["failed"], default=None)
    if not worst or not (failed := worst["failed"]):
        return ""
    share = f"{failed:,} of {counted(worst[rows.tests], noun)} ({percent(failed / worst[rows.tests])})"
    whose = f" for {rows.system(worst)}, and no system lost more" * any(row["failed"] < failed for row in rows.working)
    return f"{share} failed{whose}. {fate}"


def failed_images(row: Fields, item: str) -> str:
    """Such as "3 probes (no face found) and 1 gallery image"."""
    reasons = row.get("failures", ())  # the first release's sensitivity rows have none
    reason = next(iter(reasons), "").partition(" (")[0]  # the table of failures has its hint
    reason = f" ({'most often ' if len(reasons) > 1 else ''}{reason})" if reason else ""
    failed = [counted(row["failed"], "probe") + reason] if row["failed"] else []
    failed += [counted(row["gallery_failed"], f"gallery {item}")] if row["gallery_failed"] else []
    return listed(failed)


def finding(rows: ResultRows) -> str:
    """About the row that lost most, or nothing if only images failed."""
    losing = [row for row in rows.all if lost_comparisons(row)]
    if not losing:
        return ""
    worst = max(losing, key=lambda row: row["failure_rate"])
    where = f" for {rows.system(worst)}" + f", the worst of {len(losing)} result rows that lost some" * (
        len(losing) > 1
    )
    lost = lost_comparisons(worst) + where * (len(rows.all) > 1)
    return f"{lost}. The error rates leave them out, and may flatter the system."
