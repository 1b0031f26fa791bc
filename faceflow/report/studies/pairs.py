"""The pairs study's page: cross-validated accuracy, and the error rates over all pairs."""

from collections.abc import Iterator, Sequence

from faceflow.report import failures, wording
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.perturbation import trend
from faceflow.report.perturbation.rows import Rows, estimate
from faceflow.report.tables import Bracketed, Cell, Column, Table

_KEYS = [Column("Recognizer"), Column("Eyes"), Column("Committee")]


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows, counts = summary["results"], summary["counts"]
    level = summary["settings"]["statistics"]["confidence"]
    intervals = f"Brackets hold {100 * level:g}\N{NO-BREAK SPACE}% intervals from resampling subjects."
    method = "Each fold is judged at the threshold that is best on the other folds."
    if any(row["committee"] != "single" for row in rows):
        method += (
            " The first image of a pair is enrolled, and the eyes of the second are perturbed. The committees vote "
            "and knn need a gallery to rank, so they do not apply to pairs."
        )
    sections = [
        Section("Result", [_accuracy(rows, counts["folds"], intervals), method]),
        Section("Error rates", [_roc(Rows(summary)), _rates(rows, intervals), _failures(rows)]),
        Section("Folds", [_folds(rows)]),
        trend.section(Rows(summary), history),
    ]
    return Page("Verification on a list of pairs", list(_finding(rows, counts)), sections)


def _key(row: Summary) -> list[Cell]:
    return [row["recognizer"], row["eyes"], row["committee"]]


def _finding(rows: Sequence[Summary], counts: Summary) -> Iterator[str]:
    best = max(rows, key=lambda row: row["accuracy"])
    yield (
        f"{best['recognizer']} judges {wording.percent(best['accuracy'])} of {counts['pairs']:,} pairs rightly "
        f"({wording.percent_interval(best['accuracy_interval'])}), with {best['eyes']} eyes and the "
        f"{best['committee']} {'alignment' if best['committee'] == 'single' else 'committee'}."
        + f" That is the best of the {len(rows)} rows below."
        * (len(rows) > 1)
    )
    for row in rows:
        if row["committee"] == "nearest" and (gain := row["gain"]):
            change = f"{wording.signed_points(gain['value'])} points ({wording.p_value(gain['p_value'])})"
            chance = ", which could be chance" * (gain["p_value"] >= wording.SIGNIFICANCE)
            subject = f"{row['recognizer']} with {row['eyes']} eyes"
            yield f"For {subject}, the nearest alignment changes accuracy by {change}{chance}."
    if failed := max(row["failed"] for row in rows):
        yield f"Up to {wording.counted(failed, 'pair')} could not be compared, and each counts as wrong."
    if lost := failures.finding(rows):
        yield lost


def _failures(rows: Sequence[Summary]) -> Table:
    cells = [[*_key(row), *figures] for row, figures in failures.lines(rows)]
    return Table("failed-comparisons", failures.TITLE, [*_KEYS, *failures.COLUMNS], cells, failures.CAPTION, keys=3)


def _accuracy(rows: Sequence[Summary], folds: int, intervals: str) -> Table:
    columns = [Column("Accuracy", "rate"), Column("Standard error", "rate"), Column("Gain over single", "points")]
    columns += [Column("p", "p"), Column("Failed pairs", "count")]
    cells = []
    for row in rows:
        gain = row["gain"] or {}
        change = [Bracketed(gain.get("value"), gain.get("interval")), gain.get("p_value")]
        cells.append([*_key(row), estimate(row, "accuracy"), row["standard_error"], *change, row["failed"]])
    caption = f"The mean over {folds} folds, and its standard error over them. {intervals}"
    return Table("accuracy", "Accuracy", _KEYS + columns, cells, caption, keys=3)


def _rates(rows: Sequence[Summary], intervals: str) -> Table:
    points = [point["target"] for point in rows[0]["fnmr_at_fmr"]]
    shown = [
        at for at in range(len(points)) if at == 0 or any(row["fnmr_at_fmr"][at]["fnmr"] is not None for row in rows)
    ]
    deployed = [name for name in ("fmr", "fnmr") if any(name in row for row in rows)]
    columns = [Column("EER", "rate")]
    columns += [
        Column(f"FNMR at FMR {100 * points[at]:g}\N{NO-BREAK SPACE}%", "rate", missing="not measurable") for at in shown
    ]
    columns += [Column(f"{name.upper()} at the deployed threshold", "rate") for name in deployed]
    cells = [
        [
            *_key(row),
            estimate(row, "eer"),
            *(estimate(row["fnmr_at_fmr"][at], "fnmr") for at in shown),
            *(estimate(row, name) for name in deployed),
        ]
        for row in rows
    ]
    caption = f"Over the completed pairs of all folds. {intervals}"
    return Table("error-rates", "Error rates", _KEYS + columns, cells, caption, keys=3)


def _roc(rows: Rows) -> Figure:
    curves: dict[str, list[Series]] = {}
    for row in rows.all:
        if fmr := row["roc"]["fmr"]:
            accepted = [1 - rate for rate in row["roc"]["fnmr"]]
            series = rows.by_committee(Series(fmr, accepted), row)
            curves.setdefault(rows.title(row["recognizer"], row["eyes"]), []).append(series)
    x, y = (Axis(label, percent=True, limits=(0, 1)) for label in ("False match rate", "True match rate"))
    panels = [Panel(x, y, series, title) for title, series in curves.items()]
    return Figure("roc", "ROC", panels, "The completed pairs of all folds, as the threshold varies.", png=True)


def _folds(rows: Sequence[Summary]) -> Table:
    columns = [*_KEYS, Column("Fold", "count"), Column("Accuracy", "rate"), Column("Threshold", "number")]
    cells = [
        [*_key(row), fold, *figures]
        for row in rows
        for fold, figures in enumerate(zip(row["fold_accuracies"], row["thresholds"], strict=True), start=1)
    ]
    caption = "A distance at or below the threshold is accepted."
    return Table("folds", "Each fold", columns, cells, caption, keys=4, folded=True)
