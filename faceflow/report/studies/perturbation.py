"""The eye-perturbation study's page."""

from collections.abc import Sequence

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.tables import Column, Estimate, Table


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    keys = ("recognizer", "eyes", "committee")
    columns = [*(Column(key.title()) for key in keys), Column("Rank 1", "rate")]
    rows = [[*(row[key] for key in keys), Estimate(row["rank1"], row["rank1_interval"])] for row in summary["results"]]
    lines = [
        Series(curve["ranks"], curve["cmc"], ", ".join(curve[key] for key in keys), colour=index)
        for index, curve in enumerate(summary["curves"])
    ]
    cmc = Figure("cmc", "CMC", [Panel(Axis("Rank", whole=True), Axis("Identified", percent=True), lines)], png=True)
    return Page("Eye perturbation", [], [Section("Results", [Table("rank1", "Rank 1", columns, rows, keys=3), cmc])])
