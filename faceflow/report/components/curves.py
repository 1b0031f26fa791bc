"""The study's figures. A region keeps its colour throughout."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from faceflow.report.components import by_recognizer, intervals, labels
from faceflow.report.figures import COLOURS, Axis, Figure, Panel, Series
from faceflow.report.parts import Summary

EER = Axis("EER", percent=True, limits=(0, None))


def _of_case(summary: Summary, case: int | str, series: Series) -> Series:
    names = labels(summary)
    place = list(names).index(case)
    return replace(series, label=names[case], colour=place, dash=place + place // len(COLOURS))


def errors(summary: Summary) -> Figure:
    regions, panels = Axis(names=list(labels(summary).values()), reverse=True), []
    for recognizer, rows in by_recognizer(summary).items():
        dots = [
            Series([row["eer"]], [place], kind="dots", colour=place, intervals=[row["eer_interval"]])
            for place, row in enumerate(rows)
            if row["eer"] is not None
        ]
        panels += [Panel(EER, regions, dots, recognizer)] if dots else []
    return Figure("eer", "Equal error rate by region", panels, f"Lower is better. The bars are {intervals(summary)}.")


def roc(summary: Summary) -> Figure:
    panels = []
    for recognizer, rows in by_recognizer(summary, "component_curves").items():
        lines = [_of_case(summary, row["case"], Series(row["far"], row["gar"])) for row in rows if row["far"]]
        genuine = Axis("Genuine acceptance rate", True, limits=(0, 1))
        for scale in (Axis(limits=(0, 1)), Axis(scale="log", limits=(None, 1))) if lines else ():
            panels.append(
                Panel(replace(scale, label="False acceptance rate", percent=True), genuine, lines, recognizer)
            )
    caption = "Over the completed test pairs, on a linear and a logarithmic axis (the paper's Fig. 5)."
    return Figure("roc", "ROC curves", panels, caption, png=True)


def eigenvectors(summary: Summary) -> Figure:
    chosen = {(row["recognizer"], row["case"]): row["eigenvectors"] for row in summary["components"]}
    panels = []
    for recognizer, rows in by_recognizer(summary, "component_curves").items():
        for key, title in (("held_out_eer", "held-out training subjects"), ("test_eer", "test subjects")):
            lines = []
            for row in (row for row in rows if any(error is not None for error in row.get(key, ()))):
                count, counts = chosen[recognizer, row["case"]], row["eigenvectors"]
                line = _of_case(summary, row["case"], Series(counts, row[key]))
                lines += [line, Series([count], [row[key][counts.index(count)]], kind="ring", colour=line.colour)]
            panels += [Panel(Axis("Eigenvectors", scale="log"), EER, lines, f"{recognizer}: {title}")] if lines else []
    caption = (
        f"Rings mark the number in use. The test curves, on {summary['curve_images']:,} images, played no part in "
        "choosing it."
    )
    return Figure("eigenvectors", "EER against the number of eigenvectors", panels, caption)


def trend(summary: Summary, history: Sequence[Summary]) -> Figure | None:
    earlier = [run for run in history if run.get("components") and run.get("run") != summary.get("run")]
    states = groupby((*earlier, summary), lambda run: (run["components"], run.get("inputs"), run.get("settings")))
    runs = [{(row["recognizer"], row["case"]): row["eer"] for row in rows} for (rows, *_), _ in states]
    if len(runs) == 1 or summary.get("sample"):
        return None
    numbers, panels = list(range(1, len(runs) + 1)), []
    for recognizer in by_recognizer(summary):
        rates = {case: [run.get((recognizer, case)) for run in runs] for case in labels(summary)}
        lines = [
            _of_case(summary, case, Series(numbers, values, kind="joined dots"))
            for case, values in rates.items()
            if any(value is not None for value in values)
        ]
        panels += [Panel(Axis("Run", whole=True), EER, lines, recognizer)] if lines else []
    caption = "The last point is this run, and unchanged reruns share a point. Each has its own images and settings."
    return Figure("trend", "EER over this store's components runs", panels, caption)
