"""The pairs study's page: cross-validated accuracy, and the error rates over all pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from faceflow.report import deploying, discard, failures, groups, rate_curves, trend, wording
from faceflow.report.names import committees_explained
from faceflow.report.opening.chart import of_systems
from faceflow.report.opening.contest import standings
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.story import story
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import (
    THRESHOLD,
    Fields,
    ResultRows,
    bracketed,
    is_lopsided,
    noted,
    power,
)
from faceflow.report.tables import Bracketed, Column, Table
from faceflow.results.support import few

_USUAL_FMR = 1e-4


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    rows = ResultRows(summary)
    method = "Each fold is judged at the threshold that is best on the other folds."
    if rows.committees != ["single"]:
        method += (
            " The first of a pair is enrolled, and the eyes of the second are perturbed. The committees vote "
            "and knn need a gallery to rank, so they do not apply to pairs."
        )
    accuracy: list[Table | str] = [_accuracy(rows), method]
    target = _headline_fmr(rows)
    curves = rate_curves.verification(rows, ({**row, **row["roc"]} for row in rows.all), png=True)
    gauge = Gauge(rows, "fnmr" if target else "accuracy", target)
    sections = [
        Section("Result", [*([_true_accepts(rows)] if target else accuracy), standings(gauge)]),
        deploying.section(rows),
        Section("Error rates", [*curves, _rates(rows), failures.table(rows)]),
        *groups.sections(rows),
        discard.section(rows),
        Section("Folds", [*accuracy * bool(target), _folds(rows)]),
        trend.section(rows, history),
    ]
    notices = deploying.notices(rows)
    return Page("Verification on a list of pairs", _finding(gauge), sections, "", notices, chart=of_systems(gauge))


def _finding(gauge: Gauge) -> list[str]:
    rows, best = gauge.rows, (gauge.contestants() or gauge.rows.all)[0]
    target = gauge.fmr if gauge.fmr in _measured(best) else None
    alone, basis = _at_fmr(rows, best, target) if target else _on_accuracy(rows, best)
    fate = "The rates leave such pairs out." if target else "Each counts as wrong."
    return [
        *story(gauge, alone),
        wording.joined(basis, failures.most_failed(rows, "pair", fate), rows.pooling, failures.finding(rows)),
    ]


def _measured(row: Fields) -> dict[float, Fields]:
    return {point["target"]: point for point in row["fnmr_at_fmr"] if point["fnmr"] is not None}


def _headline_fmr(rows: ResultRows) -> float | None:
    """The FMR to lead with, where the list has far more impostor pairs than genuine ones. Most rows must have it."""
    targets = [target for row in filter(is_lopsided, rows.all) for target in _measured(row)]
    return min(targets, key=lambda target: (-targets.count(target), abs(math.log(target / _USUAL_FMR))), default=None)


def _true_accept(rows: ResultRows, row: Fields, target: float) -> Bracketed:
    note = few(_measured(row).get(target, {}).get("false_matches"))
    return replace(Gauge(rows, "fnmr", target).value(row), note=note)


def _setup(rows: ResultRows, row: Fields) -> str:
    """The end of the headline."""
    committee = "" if rows.committees == ["single"] else f" and the \u201c{row['committee']}\u201d committee"
    return f", with {rows.eyes_in_words(row['eyes'])}{committee}" * rows.has_eyes + "."


def _at_fmr(rows: ResultRows, best: Fields, target: float) -> Iterator[str]:
    """The headline for a lone system, and what the rates rest on."""
    rates = {fmr: _true_accept(rows, best, fmr) for fmr in _measured(best) if 0.09 < fmr / target < 11}
    main = rates.pop(target)
    yield (
        f"At a false match rate of {power(target)}, {best['recognizer']} accepts {wording.percent(main.value)} of "
        f"{best['genuine']:,} genuine pairs ({wording.percent_interval(main.interval)}){_setup(rows, best)}"
    )
    others = (
        f"{wording.percent(one.value)} at FMR {power(fmr)}" + f" ({one.note})" * bool(one.note)
        for fmr, one in rates.items()
    )
    yield wording.joined(
        main.note and f"The rate of {best['recognizer']} rests on {main.note}.",
        f"{best['recognizer']} accepts {wording.listed(others)}." * bool(rates),
        f"These are points of the ROC, over {best['impostors']:,} impostor pairs. With so many more of them than "
        "genuine ones, accuracy says little.",
    )


def _true_accepts(rows: ResultRows) -> Table:
    targets = sorted({target for row in rows.all for target in _measured(row)})
    columns = [Column(f"TAR at FMR {power(target)}", "rate", missing=deploying.UNMEASURABLE) for target in targets]
    lines = [(row, [_true_accept(rows, row, target) for target in targets]) for row in rows.all]
    caption = (
        "The true accept rate (TAR) is the share of same-person pairs that are accepted, at the threshold that gives "
        f"each false match rate (FMR). Pairs that could not be compared are left out. {rows.brackets}"
    )
    return rows.table("true-accepts", "True accept rates", columns, lines, caption, folded=False)


def _on_accuracy(rows: ResultRows, best: Fields) -> Iterator[str]:
    yield (
        f"{best['recognizer']} judges {wording.percent(best['accuracy'])} of {best['pairs']:,} pairs rightly "
        f"({wording.percent_interval(best['accuracy_interval'])}){_setup(rows, best)}"
    )
    yield f"Accuracy is the share of the {best['pairs']:,} pairs that are rightly accepted or rejected."


def _accuracy(rows: ResultRows) -> Table:
    columns = [Column("Accuracy", "rate"), Column("Standard error", "rate"), Column("Gain over single", "points")]
    columns += [Column("p", "p"), Column("Failed pairs", "count")]
    lines = []
    for row in rows.all:
        gain = row["gain"] or {}
        change = [Bracketed(gain.get("value"), gain.get("interval")), gain.get("p_value")]
        lines.append((row, [bracketed(row, "accuracy"), row["standard_error"], *change, row["failed"]]))
    caption = wording.joined(
        f"The share of pairs that are judged rightly: the mean over {rows.summary['counts']['folds']} folds, and its",
        "standard error over them.",
        rows.brackets,
        committees_explained(rows.committees),
    )
    return rows.table("accuracy", "Accuracy", columns, lines, caption, folded=False)


def _rates(rows: ResultRows) -> Table:
    points = [point["target"] for point in rows.all[0]["fnmr_at_fmr"]]
    measured = [any(row["fnmr_at_fmr"][at]["fnmr"] is not None for row in rows.all) for at in range(len(points))]
    shown = [at for at in range(len(points)) if at == 0 or measured[at]]
    columns = [Column("EER", "rate")]
    columns += [
        Column(f"FNMR at FMR {100 * points[at]:g}\N{NO-BREAK SPACE}%", "rate", missing="not measurable") for at in shown
    ]
    lines = [
        (row, [noted(row, "eer", "eer_false_matches"), *(noted(row["fnmr_at_fmr"][at], "fnmr") for at in shown)])
        for row in rows.all
    ]
    others = wording.listed(power(target) for at, target in enumerate(points) if at not in shown)
    caption = wording.joined(
        deploying.ERROR_RATES,
        "The equal error rate (EER) is where the two are equal. They cover the completed pairs of all folds.",
        rows.brackets,
        others and f"There are too few different-person pairs to measure an FMR of {others}.",
    )
    return rows.table("error-rates", "Error rates", columns, lines, caption)


def _folds(rows: ResultRows) -> Table:
    columns = [Column("Fold", "count"), Column("Accuracy", "rate"), *THRESHOLD]
    lines = [
        (row, [fold, accuracy, *rows.threshold(row, threshold)])
        for row in rows.all
        for fold, (accuracy, threshold) in enumerate(zip(row["fold_accuracies"], row["thresholds"], strict=True), 1)
    ]
    return rows.table("folds", "Each fold", columns, lines, rows.acceptance, more_keys=1, folded=True)
