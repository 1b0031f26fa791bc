"""Rates over the runs of a store."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from urllib.parse import quote

from faceflow.engine.publishing import kind_of
from faceflow.report.changes import changes
from faceflow.report.deploying import scant_eer
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section, Summary
from faceflow.report.rows import ResultRows, key_of
from faceflow.report.tables import Cell, Column, Link, Table
from faceflow.report.wording import joined
from faceflow.results.model_files import changed_models, sentence
from faceflow.results.rates import UNDER_ERROR, rows_of

MEAN_LOSS = "mean_loss"
RATES = {"rank1": "Rank 1", UNDER_ERROR: "Rank 1 under error", "accuracy": "Accuracy", "eer": "EER"}
RATES[MEAN_LOSS] = "Mean loss under poor captures"
MATCHED = ("run", "study", "settings", "sample", "synthetic", "counts", "inputs", "image_sketch")
"""The keys of a summary that `comparable` reads, besides `sensitivity.ideal`."""


def comparable(current: Summary, history: Sequence[Summary]) -> list[Summary]:
    """The earlier runs that a line may join to this one, oldest first."""
    return [*predecessors(current, history)][::-1]


def predecessors(current: Summary, history: Sequence[Summary]) -> Iterator[Summary]:
    """From the newest: the runs of its kind, each on the data set of the one after it. Trials do not count."""
    kind, following = _kind(current), current
    for run in reversed(history):
        is_earlier = run.get("run") != current.get("run") and not run.get("sample")
        if is_earlier and _kind(run) == kind and _same_data_set(run, following):
            yield (following := run)


def _kind(run: Summary) -> tuple[str, bool, bool, bool]:
    is_listed = "pairs" in run.get("counts", {})
    return kind_of(run), is_listed, bool(run.get("synthetic")), bool(run.get("sensitivity", {}).get("ideal"))


def _same_data_set(one: Summary, other: Summary) -> bool:
    """A set may grow and change, so it is enough to share the gallery, the probes or some of the sampled images."""
    first, second = one.get("inputs", {}), other.get("inputs", {})
    roles = [role for role in ("gallery", "probe") if one.get("counts", {}).get(role) != 0]
    equal = [first[role] == second[role] for role in roles if role in first and role in second]
    return not equal or any(equal) or not set(one.get("image_sketch", ())).isdisjoint(other.get("image_sketch", ()))


def section(rows: ResultRows, history: Sequence[Summary]) -> Section:
    """`history` holds the comparable runs. They count where they share a result row with this one."""
    current = rows.summary
    earlier = [run for run in history if any(key_of(row) in rows.by_key for row in rows_of(run))]
    if not earlier or current.get("sample"):
        return Section("Trend", [])
    repeats = _repeats([*earlier, current])
    runs, numbers = [same[-1] for same in repeats], list(range(1, len(repeats) + 1))
    if len(runs) == 1:
        return Section("Trend", [f"Nothing changed over {len(repeats[0]):,} runs in inputs, settings or results."])
    results = [{key_of(row): row for row in rows_of(run)} for run in runs]
    panels = []
    for recognizer in rows.recognizers:
        for rate, label in RATES.items():
            lines = []
            for key, row in rows.by_key.items():
                values = [found.get(key, {}).get(rate) for found in results]
                if key[0] == recognizer and rows.is_main(row) and set(values) != {None}:
                    lines.append(rows.styled(Series(numbers, values, kind="joined dots"), row, by_eyes=True))
            panels += [Panel(Axis("Run", whole=True), Axis(label, True), lines, recognizer)] if lines else []
    tests = rows.tests
    caption = f"The last point is this run, and unchanged reruns share a point. Each run is scored on its own {tests}."
    caption = joined(caption, scant_eer(rows))
    columns = [Column("Run", "count"), Column("Latest ID"), Column("Started"), Column("Reruns", "count")]
    columns += [Column(tests.capitalize(), "count"), Column("Changed")]
    log = [
        [
            number,
            _link(run, current),
            run.get("started", "")[:10],
            len(same) - 1,
            rows_of(run)[0][tests],
            "; ".join(changes(before, run)) if before else None,
        ]
        for number, same, before, run in zip(numbers, repeats, [None, *runs], runs, strict=False)
    ]
    table = Table("runs", "The runs", columns, log, "What differs from the run before.", folded=len(log) > 6)
    news = [sentence(change, f" after run {numbers[-2]}") for change in changed_models(runs[-2], current)]
    return Section("Trend", [*news, Figure("trend", "Rates over this store's runs", panels, caption), table])


def _repeats(runs: Sequence[Summary]) -> list[list[Summary]]:
    """Unchanged reruns share a point, so that they have nothing new to draw."""
    repeats = [[runs[0]]]
    for before, run in pairwise(runs):
        if changes(before, run):
            repeats.append([])
        repeats[-1].append(run)
    return repeats


def _link(run: Summary, current: Summary) -> Cell:
    return run["run"] if run is current else Link(run["run"], f"../{quote(run['run'])}/report.html")
