"""The comparisons that failed, told alike on every study's page."""

from collections.abc import Mapping, Sequence
from typing import Any

from faceflow.report.tables import Cell, Column
from faceflow.results.rates import label, lost_comparisons

TITLE = "Failed comparisons"
COLUMNS = (
    *(Column("Genuine", "count"), Column("Share of genuine", "rate")),
    *(Column("Impostor", "count"), Column("Share of impostor", "rate")),
    *(Column("Between usable images", "count"), Column("Failure rate", "rate")),
)
CAPTION = (
    "Comparisons that gave no score, because an image failed or the comparison itself did. They stay out of FMR, FNMR "
    "and EER, which look better if the hard ones are lost."
)
_KEYS = ("failed_genuine", "genuine_failure_rate", "failed_impostors", "impostor_failure_rate", "unscored_comparisons")


def lines(rows: Sequence[Mapping[str, Any]]) -> list[tuple[Mapping[str, Any], list[Cell]]]:
    """Each result row that lost a comparison, with its cells."""
    return [(row, [row[key] for key in (*_KEYS, "failure_rate")]) for row in rows if row.get("failed_comparisons")]


def finding(rows: Sequence[Mapping[str, Any]]) -> str:
    """About the row that lost most, or nothing if only images failed."""
    losing = [row for row in rows if lost_comparisons(row)]
    if not losing:
        return ""
    worst = max(losing, key=lambda row: row["failure_rate"])
    where = f" for {label(worst)}" + f", the worst of {len(losing)} result rows that lost some" * (len(losing) > 1)
    lost = lost_comparisons(worst) + where * (len(rows) > 1)
    return f"{lost}. The error rates leave them out, and may flatter the system."
