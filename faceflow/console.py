"""What a run shows in the terminal: progress on standard error, results on standard output."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faceflow.studies.results import Results

_LOG_EVERY = 10  # seconds between lines where there is no terminal
_MOST_GATES = 20  # lines for each verdict
_RATES = {"rank1": "rank 1", "accuracy": "accuracy", "eer": "EER"}


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A bar a stage with the time remaining; in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (
        "{task.description:<10}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, speed_estimate_period=600) as bars:
        tasks: dict[str, Any] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            if done == 0:
                bars.reset(tasks[stage])
            bars.update(tasks[stage], completed=done, total=total)

        yield show


def _progress_lines() -> Callable[[str, int, int], None]:
    started = shown = 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal started, shown
        now = time.monotonic()
        if done == 0:
            started = shown = now
        elif done == total:
            announce(f"{stage}: {done}/{total} blocks in {now - started:.1f} s")
        elif now - shown > _LOG_EVERY:
            shown = now
            announce(f"{stage}: {done}/{total} blocks, {_duration((now - started) * (total - done) / done)} remaining")

    return show


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _main_failures(rows: list[dict[str, Any]]) -> Iterator[tuple[tuple[str, str], str]]:
    """The eyes and the reason, with the recognizer, where most of a row's probes failed for that one."""
    for row in (row for row in rows if "probes" in row):
        for reason, count in (row.get("failures") or {}).items():
            if 2 * count > row["probes"]:
                yield (row["eyes"], reason), row["recognizer"]


def show_results(results: "Results") -> None:
    from faceflow.report import remedies
    from faceflow.report.build import page_of
    from faceflow.report.deploying import advice
    from faceflow.report.label_errors import label_notice
    from faceflow.report.robustness import card
    from faceflow.report.robustness.sweep import Sweep
    from faceflow.report.rows import ResultRows, grouped
    from faceflow.report.wording import listed, typed
    from faceflow.results.rates import label, lost_comparisons, rows_of

    summary = results.summary
    if "robustness" in summary:  # the rest is said of the clean probes alone
        print(card.as_text(sweep := Sweep(summary), with_weakest=False))
        summary = dict(sweep.clean.summary)
    elif not (table := results.headlines().astype(object)).empty:
        for name in set(table) & _RATES.keys():
            table[name] = [f"{rate:.1%}" if isinstance(rate, float) and rate == rate else "-" for rate in table[name]]
        print(table.rename(columns=_RATES).to_string(index=False))
    unenrolled = {(row["recognizer"], row["eyes"]): row.get("failure_to_enrol") for row in summary["results"]}
    for (recognizer, eyes), share in unenrolled.items():
        if share:
            print(f"{share:.1%} of the gallery was not enrolled ({recognizer}, {eyes}). cases.html says why.")
    for row in rows_of(summary):
        if lost := lost_comparisons(row):
            print(f"{label(row)}: {lost}. The EER covers only the others.")
    for (eyes, reason), names in grouped(dict.fromkeys(_main_failures(summary["results"]))).items():
        print(f"Most probes failed for {listed(names)} with {eyes} eyes: {reason}.")
    findings = [*page_of(results.summary).finding]
    # The card's caption has said what a robustness run rests on, which is the last paragraph.
    findings = findings[:-1] if "robustness" in summary else [*findings, *advice(ResultRows(summary))]
    for note in filter(
        None, [*findings, *remedies.as_lines(summary), *summary.get("notes", ()), label_notice(summary)]
    ):
        print(typed(note))
    if sample := summary.get("sample"):
        whole = f" The whole would take about {_duration(s)}." if (s := sample.get("estimated_seconds")) else ""
        print(f"This was a trial on {sample['subjects']} of {sample['of_subjects']} subjects.{whole}")
    for verdict, passed in (("passed", True), ("broken", False)):
        messages = [gate["message"] for gate in summary.get("gates", ()) if gate["passed"] == passed]
        for message in messages[:_MOST_GATES]:
            print(f"Gate {verdict}: {message}")
        if more := messages[_MOST_GATES:]:
            print(f"Gates {verdict}: {len(more):,} more, which the report lists.")
    print(f"Report: {results.url}/report.html")
