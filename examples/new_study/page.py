"""The dimming study's page, whose place is faceflow/report/studies/dimming.py. It reuses another study's."""

from collections.abc import Sequence
from dataclasses import replace

from faceflow.report.parts import Page, Summary
from faceflow.report.studies import perturbation


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    return replace(perturbation.page(summary, history), title="Dim probes")
