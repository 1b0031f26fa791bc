"""The study's figures. A region keeps its colour throughout."""

from dataclasses import replace

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.rows import ResultRows

EER = Axis("EER", percent=True, limits=(0, None))


def errors(results: ResultRows) -> Figure:
    regions, panels = Axis(names=[region["label"] for region in results.regions.values()], reverse=True), []
    for recognizer, rows in results.by_recognizer("components").items():
        dots = [
            Series([row["eer"]], [place], kind="dots", colour=place, intervals=[row["eer_interval"]])
            for place, row in enumerate(rows)
            if row["eer"] is not None
        ]
        panels += [Panel(EER, regions, dots, recognizer)] if dots else []
    return Figure("eer", "Equal error rate by region", panels, f"Lower is better. The bars are {results.intervals}.")


def roc(results: ResultRows) -> Figure:
    linear, genuine = (Axis(f"{kind} acceptance rate", True, limits=(0, 1)) for kind in ("False", "Genuine"))
    logarithmic = replace(linear, scale="log", limits=(None, 1))
    panels = []
    for recognizer, rows in results.by_recognizer("component_curves").items():
        lines = [results.styled(Series(row["far"], row["gar"]), row) for row in rows if row["far"]]
        panels += [Panel(x, genuine, lines, recognizer) for x in (linear, logarithmic) if lines]
    caption = "Over the completed test pairs, on a linear and a logarithmic axis (the paper's Fig. 5)."
    return Figure("roc", "ROC curves", panels, caption, png=True)


def eigenvectors(results: ResultRows) -> Figure:
    chosen = {(row["recognizer"], row["case"]): row["eigenvectors"] for row in results.all}
    panels = []
    for recognizer, rows in results.by_recognizer("component_curves").items():
        for key, title in (("held_out_eer", "held-out training subjects"), ("test_eer", "test subjects")):
            lines = []
            for row in (row for row in rows if any(error is not None for error in row.get(key, ()))):
                count, counts = chosen[recognizer, row["case"]], row["eigenvectors"]
                line = results.styled(Series(counts, row[key]), row)
                lines += [line, Series([count], [row[key][counts.index(count)]], kind="ring", colour=line.colour)]
            panels += [Panel(Axis("Eigenvectors", scale="log"), EER, lines, f"{recognizer}: {title}")] if lines else []
    caption = (
        f"Rings mark the number in use. The test curves, on {results.summary['curve_images']:,} images, played no "
        "part in choosing it."
    )
    return Figure("eigenvectors", "EER against the number of eigenvectors", panels, caption)
