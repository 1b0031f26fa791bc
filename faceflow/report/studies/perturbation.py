"""The eye-perturbation study's page. A score file from another system gets the sections that it has data for."""

from collections.abc import Sequence

from faceflow.report import deploying, discard, trend
from faceflow.report.opening import chart
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.perturbation import differences, identification, probes, tradeoff, verification
from faceflow.report.perturbation.finding import finding, gauge_of
from faceflow.report.perturbation.unperturbed import unperturbed
from faceflow.report.rows import ResultRows
from faceflow.report.wording import listed


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows, plain = ResultRows(summary), unperturbed(summary)
    perturbs = rows.has_eyes and set(rows.recognizers) != set(plain)
    exception = f"Only the single alignment was scored for {listed(plain)}." if plain else None
    method = [identification.method(rows, plain), exception] if perturbs else []
    sections = [
        Section("Main result", [identification.rank1_table(rows), *method]),
        identification.section(rows),
        differences.section(rows),
        tradeoff.section(rows),
        *verification.sections(rows),
        *probes.sections(rows),
        discard.section(rows),
        verification.failure_section(rows),
        differences.split_section(rows),
        trend.section(rows, history),
    ]
    title = "Eye perturbation" if perturbs else "Recognition scores"
    gauge = gauge_of(rows)
    return Page(title, finding(gauge), sections, notices=deploying.notices(rows), chart=chart.of_systems(gauge))
