"""Rates over the runs of a store."""

from collections.abc import Sequence
from itertools import groupby

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section, Summary
from faceflow.report.perturbation.rows import Rows, key_of
from faceflow.report.tables import Column, Table
from faceflow.report.wording import listed

STATE = ("inputs", "settings", "versions", "results")
RATES = {"rank1": "Rank 1", "accuracy": "Accuracy", "eer": "EER"}


def section(rows: Rows, history: Sequence[Summary]) -> Section:
    """Earlier runs count where they share a result row with this one. Trials on a sample do not."""
    current = rows.summary
    earlier = [
        run
        for run in history
        if run.get("run") != current.get("run")
        and run.get("study") == current.get("study")
        and not run.get("sample")
        and any(key_of(row) in rows.by_key for row in run.get("results", ()))
    ]
    if not earlier or current.get("sample"):
        return Section("Trend", [])
    # Unchanged reruns share a point, so that they have nothing new to draw.
    repeats = [list(same) for _, same in groupby([*earlier, current], lambda run: [run.get(key) for key in STATE])]
    runs, numbers = [same[-1] for same in repeats], list(range(1, len(repeats) + 1))
    if len(runs) == 1:
        return Section("Trend", [f"Nothing changed over {len(repeats[0]):,} runs in inputs, settings or results."])
    results = [{key_of(row): row for row in run["results"]} for run in runs]
    panels = []
    for recognizer in rows.recognizers:
        for rate, label in RATES.items():
            lines = []
            for key, row in rows.by_key.items():
                values = [found.get(key, {}).get(rate) for found in results]
                if key[0] == recognizer and key[2] in rows.main_committees and set(values) != {None}:
                    lines.append(rows.by_eyes_and_committee(Series(numbers, values, kind="joined dots"), row))
            panels += [Panel(Axis("Run", whole=True), Axis(label, True), lines, recognizer)] if lines else []
    tests = "pairs" if "pairs" in rows.all[0] else "probes"
    caption = f"The last point is this run, and unchanged reruns share a point. Each run is scored on its own {tests}."
    columns = [Column("Run", "count"), Column("Latest ID"), Column("Started"), Column("Reruns", "count")]
    columns += [Column(tests.capitalize(), "count"), Column("Changed")]
    log = [
        [
            number,
            run["run"],
            run.get("started", "")[:10],
            len(same) - 1,
            run["results"][0][tests],
            _changed(before, run),
        ]
        for number, same, before, run in zip(numbers, repeats, [None, *runs], runs, strict=False)
    ]
    table = Table("runs", "The runs", columns, log, "What differs from the run before.", folded=len(log) > 6)
    return Section("Trend", [Figure("trend", "Rates over this store's runs", panels, caption), table])


def _changed(before: Summary | None, run: Summary) -> str | None:
    if before is None:
        return None
    inputs = [name for name, value in run.get("inputs", {}).items() if before.get("inputs", {}).get(name) != value]
    return listed([*inputs, *(key for key in ("settings", "versions") if before.get(key) != run.get(key))]) or "results"
