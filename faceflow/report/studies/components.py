"""The facial-component study's page."""

from collections.abc import Sequence

from faceflow.report import deploying, failures, groups, trend
from faceflow.report.components import curves, finding, tables
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import ResultRows


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = ResultRows(summary)
    sections = [
        Section("Main result", [tables.results(rows), curves.errors(rows), finding.method(summary)]),
        Section("Verification", [curves.roc(rows), tables.at_threshold(rows), deploying.held_out(rows)]),
        Section("Differences between regions", [tables.differences(rows)]),
        Section("Number of eigenvectors", [curves.eigenvectors(rows)]),
        Section("Landmarks", [finding.fitting(summary), tables.landmark_errors(summary)]),
        *groups.sections(rows),
        Section("Images", [tables.images(summary), tables.failures(summary), failures.table(rows)]),
        trend.section(rows, history),
    ]
    return Page("Facial components", finding.finding(rows), sections)
