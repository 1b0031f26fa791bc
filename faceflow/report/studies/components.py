"""The facial-component study's page."""

from collections.abc import Sequence
from dataclasses import replace

from faceflow.report import deploying, failures, groups, trend
from faceflow.report.components import curves, finding, tables
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import ResultRows


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = ResultRows(summary)
    sections = [
        Section("Main result", [tables.results(rows), finding.method(summary)]),
        Section("Verification", [*curves.verification(rows), tables.at_threshold(rows), deploying.held_out(rows)]),
        Section("Differences between regions", [*finding.each_recognizer(rows), tables.differences(rows)]),
        Section("Number of eigenvectors", [curves.eigenvectors(rows)]),
        Section("Landmarks", [finding.fitting(summary), tables.landmark_errors(summary)]),
        *groups.sections(rows),
        Section("Images", [tables.images(summary), tables.failures(summary), failures.table(rows)]),
        trend.section(rows, history),
    ]
    chart = replace(curves.errors(rows), png=True)
    return Page("Facial components", finding.finding(rows), sections, chart=chart if chart.panels else None)
