"""The study's figures."""

from dataclasses import replace

from faceflow.report import overlays, rate_curves
from faceflow.report.figures import Axis, Figure, Panel, Series, beside
from faceflow.report.names import FACIAL_COMPONENTS
from faceflow.report.rows import ResultRows
from faceflow.report.wording import joined, listed

EER = Axis("Equal error rate", percent=True, limits=(0, None))


def errors(results: ResultRows) -> Figure:
    cases, dots = list(results.regions), []
    for name, rows in results.by_recognizer("components").items():
        place, intervals = results.colour(name), [row["eer_interval"] for row in rows]
        lines = [cases.index(row["case"]) + beside(place, len(results.recognizers)) for row in rows]
        dots.append(Series([row["eer"] for row in rows], lines, name, "dots", place, place, intervals))
    measured = [row for row in results.all if row["eer"] is not None]
    regions = Axis(names=[region["label"] for region in results.regions.values()], reverse=True)
    caption = joined(
        f"Each recognizer sees only these parts of the face, after {FACIAL_COMPONENTS}. Lower is better.",
        f"Lines are {results.intervals}.",
        overlays.unplotted(results, measured),
    )
    return Figure("eer", "Equal error rate by region", [Panel(EER, regions, dots)] * bool(measured), caption)


def verification(results: ResultRows) -> list[Figure]:
    curves = (
        {**one, "fmr": one["far"], "fnmr": [1 - r for r in one["gar"]]} for one in results.part("component_curves")
    )
    return rate_curves.verification(results, curves, png=True)


def eigenvectors(results: ResultRows) -> Figure:
    chosen = {(row["recognizer"], row["case"]): row["eigenvectors"] for row in results.all}
    panels, without = [], dict.fromkeys(results.recognizers)
    for recognizer, rows in results.by_recognizer("component_curves").items():
        for key, title in (("held_out_eer", "held-out training subjects"), ("test_eer", "test subjects")):
            lines = []
            for row in (row for row in rows if any(error is not None for error in row.get(key, ()))):
                count, counts = chosen[recognizer, row["case"]], row["eigenvectors"]
                line = results.styled(Series(counts, row[key]), row)
                lines += [line, replace(line, x=[count], y=[row[key][counts.index(count)]], label="", kind="ring")]
                without.pop(recognizer, None)
            panels += [Panel(Axis("Eigenvectors", scale="log"), EER, lines, f"{recognizer}, {title}")] if lines else []
    caption = joined(
        f"Rings mark the number in use. The test curves, on {results.summary['curve_images']:,} images, played no",
        "part in choosing it.",
        f"There is no such number to choose for {listed(without)}." * bool(without),
    )
    return Figure("eigenvectors", "Equal error rate against the number of eigenvectors", panels, caption)
