"""What a run shows in Prefect's UI. All of it comes from the summary and the plots, which hold no face or name."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_image_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from faceflow.orchestration import markdown
from faceflow.redaction import without_secrets
from faceflow.report.build import page_of
from faceflow.results.rates import ROW_FACTORS, UNDER_ERROR, rows_of

if TYPE_CHECKING:
    from faceflow import Results

_COLUMNS = (*ROW_FACTORS, "probes", "pairs", "failed", "rank1", UNDER_ERROR, "accuracy", "frr", "eer")
_MOST_GATES = 50
_SECONDS_BETWEEN_UPDATES = 2


@contextmanager
def _best_effort() -> Iterator[None]:
    """A run must not fail because it could not be shown."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning("An artifact was not saved: %s", type(error).__name__)


class ProgressBars:
    """A bar for each stage that reports blocks."""

    def __init__(self) -> None:
        self._bars: dict[str, UUID] = {}
        self._shown = 0.0

    def update(self, stage: str, done: int, total: int) -> None:
        percent = 100 * done / total if total else 100
        with _best_effort():
            if stage not in self._bars:
                about = f"Progress bar of the {stage} stage"
                self._bars[stage] = create_progress_artifact(percent, description=about)  # type: ignore[assignment]
            elif done == total or time.monotonic() - self._shown > _SECONDS_BETWEEN_UPDATES:
                update_progress_artifact(self._bars[stage], percent)
            else:
                return
            self._shown = time.monotonic()


def show_table(key: str, rows: Sequence[Mapping[str, Any]], description: str) -> None:
    """Show the plain values of the rows, rates rounded. The description is plain text too."""
    if rows:
        with _best_effort():
            create_table_artifact([*map(_plain, rows)], key=key, description=markdown.escaped(description))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):  # such as a value of a sweep
        return [*map(_plain, value)]
    return markdown.inert(value) if isinstance(value, str) else round(value, 4) if isinstance(value, float) else value


def result_rows(summary: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Without the hundreds that are levels of an axis."""
    levels = {one["name"] for one in summary.get("robustness", {}).get("conditions", ()) if one["axis"]}
    rows = (row for row in rows_of(summary) if row.get("condition") not in levels)
    return [{name: row[name] for name in _COLUMNS if name in row} for row in rows]


def show_results(summary: Mapping[str, Any], run_url: str) -> None:
    with _best_effort():
        page = page_of(summary)
        get_run_logger().info("%s", headline := without_secrets(page.finding[0]))
        about = markdown.escaped(f"{page.stamp} {headline}")
        create_markdown_artifact(markdown.of_run(page, run_url), key="faceflow-report", description=about)
    title = f"run {summary['run']}" + (", on generated faces" if summary.get("synthetic") else "")
    show_table("faceflow-results", result_rows(summary), f"Results of {title}")
    gates = sorted(summary.get("gates") or [], key=lambda gate: gate["passed"])
    shortened = f": the first {_MOST_GATES} of {len(gates):,}, broken ones first" * (len(gates) > _MOST_GATES)
    show_table("faceflow-gates", gates[:_MOST_GATES], f"Gates of {title}{shortened}")
    with _best_effort():
        if cmc := markdown.picture(run_url, "cmc"):
            create_image_artifact(cmc, key="faceflow-cmc", description=f"CMC of {title}")


def show_findings(key: str, runs: Mapping[str, "Results"], title: str) -> None:
    """Show the headlines of some runs of one store under their labels, and where their reports are."""
    with _best_effort():
        pages = {label: (page_of(results.summary), results.url) for label, results in runs.items()}
        create_markdown_artifact(markdown.of_runs(title, pages), key=key, description=markdown.escaped(title))
