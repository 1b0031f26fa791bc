"""The study's tables."""

from dataclasses import replace

from faceflow.report.deploying import ERROR_RATES, FRR
from faceflow.report.parts import Summary
from faceflow.report.rows import THRESHOLD, ResultRows, bracketed, change_cells, noted
from faceflow.report.tables import Cell, Column, Table

SETS = {"teaching": "Training", "held_out": "Held-out training", "test": "Test"}
MOST_UNFOLDED = 24


def results(rows: ResultRows) -> Table:
    lines: list[tuple[Summary, list[Cell]]] = []
    for row in rows.all:
        own = [one["eer"] for one in rows.all if one["recognizer"] == row["recognizer"] and one["eer"] is not None]
        eer = replace(noted(row, "eer", "eer_false_matches"), strong=row["eer"] == min(own, default=None))
        rates = eer, bracketed(row, "accuracy")
        lines.append((row, [", ".join(rows.regions[row["case"]]["groups"]), *rates, row["failure_rate"]]))
    columns = [Column("Parts"), Column("EER", "rate"), Column("Accuracy", "rate"), Column("Failed", "rate")]
    caption = (
        "EER is the equal error rate, and each recognizer's lowest is in bold. Accuracy is at a threshold chosen on "
        f"other subjects, with same-person and different-person pairs weighing half each. {rows.brackets}"
    )
    table = rows.table("components", "Error rates by region", columns, lines, caption, folded=False)
    numbered = Column("Region", words={one["key"]: str(case) for case, one in rows.regions.items()})  # as settings do
    return replace(table, columns=[numbered if one.header == "Region" else one for one in table.columns])


def at_threshold(rows: ResultRows) -> Table:
    columns = [Column("Pixels"), Column("Eigenvectors", "count"), *THRESHOLD]
    columns += [Column(name, "rate") for name in ("Held-out EER", "FMR", "FNMR", "FRR")]
    lines = []
    for row in rows.all:
        region = rows.regions[row["case"]]
        pixels = f"{region['width']} \N{MULTIPLICATION SIGN} {region['height']}" if row["eigenvectors"] else None
        chosen = pixels, row["eigenvectors"], *rows.threshold(row, row["threshold"]), row["held_out_eer"]
        lines.append((row, [*chosen, noted(row, "fmr"), bracketed(row, "fnmr"), row["frr"]]))
    caption = (
        f"{ERROR_RATES} {FRR} A distance below the threshold is accepted, or a cosine or similarity above it. EER is "
        "the equal error rate."
    )
    title = "What training chose, and its effect on the test pairs"
    if not rows.summary["protocol"]["held_out"]["subjects"]:
        title = "The threshold of the EER, and its effect on other subjects"
        caption += " The threshold shown is that of all test pairs; each pair was judged at one chosen without it."
    return rows.table("thresholds", title, columns, lines, caption)


def differences(rows: ResultRows) -> Table:
    names, changes = {case: one["key"] for case, one in rows.regions.items()}, rows.part("case_differences")
    found = {(row["recognizer"], row["first"], row["second"], row["rate"]): row for row in changes}
    cells = []
    for recognizer, first, second in dict.fromkeys(key[:3] for key in found):
        line: list[Cell] = [recognizer, names[first], names[second]]
        for rate in ("eer", "accuracy"):
            line += change_cells(found.get((recognizer, first, second, rate)), "value")
        cells.append(line)
    columns = [
        Column("Recognizer"),
        rows.column("case", "From"),
        rows.column("case", "To"),
        Column("Change in EER", "points"),
    ]
    columns += [Column("p (EER)", "p"), Column("Change in accuracy", "points"), Column("p (accuracy)", "p")]
    caption = (
        "How the equal error rate (EER) and the accuracy change from one region to another, on the same pairs. "
        f"{rows.brackets} The p-values are not corrected for the number of tests."
    )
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
        if own["images"]
    ]
    columns = [Column("Set"), Column("Subjects", "count"), Column("Images", "count"), Column("Failed", "count")]
    row = summary["components"][0]
    caption = f"The test has {row['genuine_pairs']:,} same-person and {row['impostor_pairs']:,} different-person pairs."
    return Table("images", "Subjects and images", columns, cells, caption)


def failures(summary: Summary) -> Table:
    cells = [
        [SETS[name], reason, count]
        for name, own in summary["protocol"].items()
        for reason, count in own["failures"].items()
    ]
    columns = [Column("Set"), Column("Reason"), Column("Images", "count")]
    return Table("failures", "Why images failed", columns, cells, "cases.html lists them.", keys=2)
