"""The study's tables."""

from typing import Any

from faceflow.report.components import by_recognizer, intervals, labels
from faceflow.report.parts import Summary
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import SIGNIFICANCE

KEYS = (Column("Recognizer"), Column("Region"))
SETS = {"teaching": "Training", "held_out": "Held-out training", "test": "Test"}
MOST_UNFOLDED = 24


def _rate(row: dict[str, Any], rate: str, strong: bool = False) -> Bracketed:
    return Bracketed(row[rate], row[f"{rate}_interval"], strong)


def results(summary: Summary) -> Table:
    regions, cells = {region["case"]: region for region in summary["regions"]}, []
    for recognizer, rows in by_recognizer(summary).items():
        least = min((row["eer"] for row in rows if row["eer"] is not None), default=None)
        for row in rows:
            region = regions[row["case"]]
            rates = _rate(row, "eer", row["eer"] == least), _rate(row, "accuracy")
            cells.append([recognizer, region["label"], ", ".join(region["groups"]), *rates, row["failure_rate"]])
    columns = [*KEYS, Column("Parts"), Column("EER", "rate"), Column("Accuracy", "rate"), Column("Failed", "rate")]
    caption = (
        "Accuracy is at the threshold chosen in training, with same-person and different-person pairs weighing half "
        f"each. In brackets: {intervals(summary)}."
    )
    return Table("components", "Error rates by region", columns, cells, caption, keys=2)


def at_threshold(summary: Summary) -> Table:
    regions = {region["case"]: region for region in summary["regions"]}
    columns = [*KEYS, Column("Pixels"), Column("Eigenvectors", "count"), Column("Threshold", "number")]
    columns += [Column("Held-out EER", "rate"), Column("FMR", "rate"), Column("FNMR", "rate"), Column("FRR", "rate")]
    columns += [Column("Failed same-person pairs", "count"), Column("Failed different-person pairs", "count")]
    cells: list[list[Cell]] = []
    for row in summary["components"]:
        region = regions[row["case"]]
        pixels = f"{region['width']} \N{MULTIPLICATION SIGN} {region['height']}" if row["eigenvectors"] else None
        chosen = pixels, row["eigenvectors"], row["threshold"], row["held_out_eer"]
        rates = _rate(row, "fmr"), _rate(row, "fnmr"), row["frr"]
        failed = row.get("failed_genuine"), row.get("failed_impostors")
        cells.append([row["recognizer"], region["label"], *chosen, *rates, *failed])
    caption = (
        "A pair is accepted below the threshold. FMR and FNMR cover the completed test pairs; FRR also counts a "
        "same-person pair that failed as rejected."
    )
    return Table("thresholds", "What training chose, and its effect on the test pairs", columns, cells, caption, keys=2)


def differences(summary: Summary) -> Table:
    names = labels(summary)
    found = {(row["recognizer"], row["first"], row["second"], row["rate"]): row for row in summary["case_differences"]}
    cells = []
    for recognizer, first, second in dict.fromkeys(key[:3] for key in found):
        line: list[Cell] = [recognizer, names[first], names[second]]
        for rate in ("eer", "accuracy"):
            row = found.get((recognizer, first, second, rate))
            sure = row is not None and row["p_value"] < SIGNIFICANCE
            line += [Bracketed(row["value"], row["interval"], sure), row["p_value"]] if row else [None, None]
        cells.append(line)
    columns = [Column("Recognizer"), Column("From"), Column("To"), Column("Change in EER", "points")]
    columns += [Column("p (EER)", "p"), Column("Change in accuracy", "points"), Column("p (accuracy)", "p")]
    caption = f"On the same pairs, with {intervals(summary)}. The p-values are not corrected for their number."
    return Table("differences", "Paired differences", columns, cells, caption, 3, folded=len(cells) > MOST_UNFOLDED)


def landmark_errors(summary: Summary) -> Table | None:
    error = summary["landmark_error"]
    if error is None or error["mean"] is None:
        return None
    cells = [["all", error["mean"]], ["all, probes only", error["probes"]], *map(list, error["groups"].items())]
    columns = [Column("Points"), Column("Mean error (eye distances)", "number", 3)]
    return Table("landmark_error", "Distance from the fitted points to the marks", columns, cells)


def images(summary: Summary) -> Table:
    cells = [
        [SETS[name], own["subjects"], own["images"], sum(own["failures"].values())]
        for name, own in summary["protocol"].items()
    ]
    columns = [Column("Set"), Column("Subjects", "count"), Column("Images", "count"), Column("Failed", "count")]
    row = summary["components"][0]
    caption = f"The test has {row['genuine_pairs']:,} same-person and {row['impostor_pairs']:,} different-person pairs."
    return Table("images", "The three sets", columns, cells, caption)


def failures(summary: Summary) -> Table:
    cells = [
        [SETS[name], reason, count]
        for name, own in summary["protocol"].items()
        for reason, count in own["failures"].items()
    ]
    columns = [Column("Set"), Column("Reason"), Column("Images", "count")]
    return Table("failures", "Why images failed", columns, cells, "cases.html lists them.", keys=2)
