"""The eye-perturbation study's page. A score file from another system gets the sections that it has data for."""

from collections.abc import Sequence

from faceflow.report import trend
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.perturbation import differences, identification, probes, tradeoff, verification
from faceflow.report.perturbation.finding import finding
from faceflow.report.perturbation.unperturbed import unperturbed
from faceflow.report.rows import ResultRows
from faceflow.report.wording import listed


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = ResultRows(summary)
    perturbs = rows.has_eyes and set(rows.recognizers) != set(unperturbed(summary))
    sections = [
        Section("Main result", [identification.rank1_table(rows), *(_method(summary) if perturbs else [])]),
        identification.section(rows),
        differences.section(rows),
        tradeoff.section(rows),
        *verification.sections(rows),
        *probes.sections(rows),
        verification.failure_section(rows),
        differences.split_section(rows),
        trend.section(rows, history),
    ]
    return Page("Eye perturbation" if perturbs else "Recognition scores", finding(rows), sections)


def _method(summary: Summary) -> list[str | None]:
    plain = unperturbed(summary)
    grids = {label: grid for label, grid in (summary.get("grids") or {}).items() if label not in plain}
    exception = f"Only the single alignment was scored for {listed(plain)}." if plain else None
    return [identification.method(ResultRows({**summary, "grids": grids})), exception]
