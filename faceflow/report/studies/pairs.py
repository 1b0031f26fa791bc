"""The pairs study's page: cross-validated accuracy, and the error rates over all pairs."""

from collections.abc import Iterator, Sequence

from faceflow.report import failures, groups, trend, wording
from faceflow.report.figures import Axis, Figure, Series
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import ResultRows, bracketed, evidence, is_significant
from faceflow.report.tables import Bracketed, Column, Table


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = ResultRows(summary)
    method = "Each fold is judged at the threshold that is best on the other folds."
    if rows.committees != ["single"]:
        method += (
            " The first image of a pair is enrolled, and the eyes of the second are perturbed. The committees vote "
            "and knn need a gallery to rank, so they do not apply to pairs."
        )
    sections = [
        Section("Result", [_accuracy(rows), method]),
        Section("Error rates", [_roc(rows), _rates(rows), failures.table(rows)]),
        *groups.sections(rows),
        Section("Folds", [_folds(rows)]),
        trend.section(rows, history),
    ]
    return Page("Verification on a list of pairs", list(_finding(rows)), sections)


def _finding(rows: ResultRows) -> Iterator[str]:
    best = max(rows.all, key=lambda row: row["accuracy"])
    yield (
        f"{best['recognizer']} judges {wording.percent(best['accuracy'])} of {best['pairs']:,} pairs rightly "
        f"({wording.percent_interval(best['accuracy_interval'])}), with {rows.eyes_in_words(best['eyes'])} and the "
        f"{best['committee']} {'alignment' if best['committee'] == 'single' else 'committee'}."
        + f" That is the best of the {len(rows.all)} rows below."
        * (len(rows.all) > 1)
    )
    for row in rows.all:
        if row["committee"] == "nearest" and (gain := row["gain"]):
            change = f"{wording.signed_points(gain['value'])} points ({evidence(gain)})"
            chance = "" if is_significant(gain) else ", which could be chance"
            subject = f"{row['recognizer']} with {rows.eyes_in_words(row['eyes'])}"
            yield f"For {subject}, the nearest alignment changes accuracy by {change}{chance}."
    if failed := max(row["failed"] for row in rows.all):
        yield f"Up to {wording.counted(failed, 'pair')} could not be compared, and each counts as wrong."
    yield failures.finding(rows)


def _accuracy(rows: ResultRows) -> Table:
    columns = [Column("Accuracy", "rate"), Column("Standard error", "rate"), Column("Gain over single", "points")]
    columns += [Column("p", "p"), Column("Failed pairs", "count")]
    lines = []
    for row in rows.all:
        gain = row["gain"] or {}
        change = [Bracketed(gain.get("value"), gain.get("interval")), gain.get("p_value")]
        lines.append((row, [bracketed(row, "accuracy"), row["standard_error"], *change, row["failed"]]))
    caption = f"The mean over {rows.summary['counts']['folds']} folds, and its standard error over them. "
    return rows.table("accuracy", "Accuracy", columns, lines, caption + rows.brackets, folded=False)


def _rates(rows: ResultRows) -> Table:
    points = [point["target"] for point in rows.all[0]["fnmr_at_fmr"]]
    measured = [any(row["fnmr_at_fmr"][at]["fnmr"] is not None for row in rows.all) for at in range(len(points))]
    shown = [at for at in range(len(points)) if at == 0 or measured[at]]
    deployed = [name for name in ("fmr", "fnmr") if any(name in row for row in rows.all)]
    columns = [Column("EER", "rate")]
    columns += [
        Column(f"FNMR at FMR {100 * points[at]:g}\N{NO-BREAK SPACE}%", "rate", missing="not measurable") for at in shown
    ]
    columns += [Column(f"{name.upper()} at the deployed threshold", "rate") for name in deployed]
    lines = []
    for row in rows.all:
        at_targets = [bracketed(row["fnmr_at_fmr"][at], "fnmr") for at in shown]
        lines.append((row, [bracketed(row, "eer"), *at_targets, *(bracketed(row, name) for name in deployed)]))
    caption = f"Over the completed pairs of all folds. {rows.brackets}"
    return rows.table("error-rates", "Error rates", columns, lines, caption)


def _roc(rows: ResultRows) -> Figure:
    x, y = (Axis(label, percent=True, limits=(0, 1)) for label in ("False match rate", "True match rate"))
    panels = rows.panels(rows.all, x, y, lambda row: Series(row["roc"]["fmr"], [1 - r for r in row["roc"]["fnmr"]]))
    return Figure("roc", "ROC", panels, "The completed pairs of all folds, as the threshold varies.", png=True)


def _folds(rows: ResultRows) -> Table:
    columns = [Column("Fold", "count"), Column("Accuracy", "rate"), Column("Threshold", "number")]
    lines = [
        (row, [fold, *figures])
        for row in rows.all
        for fold, figures in enumerate(zip(row["fold_accuracies"], row["thresholds"], strict=True), start=1)
    ]
    caption = "A distance at or below the threshold is accepted."
    return rows.table("folds", "Each fold", columns, lines, caption, more_keys=1, folded=True)
