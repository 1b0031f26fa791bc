"""The facial-component study's page."""

from collections.abc import Sequence

from faceflow.report.components import curves, finding, tables
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.wording import listed


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    sections = [
        Section("Main result", [tables.results(summary), curves.errors(summary), finding.method(summary)]),
        Section("Verification", [curves.roc(summary), tables.at_threshold(summary)]),
        Section("Differences between regions", [tables.differences(summary)]),
        Section("Number of eigenvectors", [curves.eigenvectors(summary)]),
        Section("Landmarks", [finding.fitting(summary), tables.landmark_errors(summary)]),
        Section("Images", [tables.images(summary), tables.failures(summary)]),
        Section("Trend", [curves.trend(summary, history)]),
    ]
    unused = [key for key in ("threshold", "breakdowns", "splits") if summary["settings"]["statistics"].get(key)]
    notices = [f"This study makes no use of [statistics] {listed(unused)}."] if unused else []
    return Page("Facial components", finding.finding(summary), sections, notices=notices)
