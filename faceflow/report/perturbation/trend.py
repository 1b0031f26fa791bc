"""Rates over the runs of a store."""

from collections.abc import Sequence

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section, Summary
from faceflow.report.perturbation.rows import Rows, key_of
from faceflow.report.tables import Column, Table
from faceflow.report.wording import listed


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
    runs = [*earlier, current]
    numbers = list(range(1, len(runs) + 1))
    results = [{key_of(row): row for row in run["results"]} for run in runs]
    panels = []
    for recognizer in rows.recognizers:
        for rate, label in (("rank1", "Rank 1"), ("eer", "EER")):
            lines = []
            for key, row in rows.by_key.items():
                values = [found.get(key, {}).get(rate) for found in results]
                if key[0] == recognizer and key[2] in rows.main_committees and set(values) != {None}:
                    lines.append(rows.by_eyes_and_committee(Series(numbers, values, kind="joined dots"), row))
            panels += [Panel(Axis("Run", whole=True), Axis(label, True), lines, recognizer)] if lines else []
    caption = "The last point is this run. Each run is scored on its own probes; the table says what changed."
    columns = [Column("Run", "count"), Column("ID"), Column("Started"), Column("Probes", "count"), Column("Changed")]
    log = [
        [number, run.get("run"), str(run.get("started", ""))[:10], run["results"][0]["probes"], _changed(before, run)]
        for number, before, run in zip(numbers, [None, *runs], runs, strict=False)
    ]
    table = Table("runs", "The runs", columns, log, "What differs from the run before.", folded=len(log) > 6)
    return Section("Trend", [Figure("trend", "Rates over this store's runs", panels, caption), table])


def _changed(before: Summary | None, run: Summary) -> str | None:
    if before is None:
        return None
    inputs = [name for name, value in run.get("inputs", {}).items() if before.get("inputs", {}).get(name) != value]
    return listed([*inputs, *(key for key in ("settings", "versions") if before.get(key) != run.get(key))]) or "nothing"
