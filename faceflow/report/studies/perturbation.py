"""The eye-perturbation study's page. A score file from another system gets the sections that it has data for."""

from collections.abc import Sequence

from faceflow.report.parts import Page, Section, Summary
from faceflow.report.perturbation import differences, identification, probes, tradeoff, trend, verification
from faceflow.report.perturbation.finding import finding
from faceflow.report.perturbation.rows import Rows


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = Rows(summary)
    sections = [
        Section("Main result", [identification.rank1_table(rows), identification.method(rows)]),
        identification.section(rows),
        differences.section(rows),
        tradeoff.section(rows),
        *verification.sections(rows),
        *probes.sections(rows),
        verification.failure_section(rows),
        differences.split_section(rows),
        trend.section(rows, history),
    ]
    return Page("Eye perturbation" if rows.has_eyes else "Recognition scores", finding(rows), sections)
