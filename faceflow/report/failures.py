"""The comparisons that failed, told alike on every study's page."""

from faceflow.report.rows import ResultRows
from faceflow.report.tables import Column, Table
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
