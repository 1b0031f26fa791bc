"""The source of eyes, and the group of people, with which recognition suffers most."""

from collections.abc import Sequence

from faceflow.report.failures import unusable
from faceflow.report.group_gaps import worst_group
from faceflow.report.opening.gauge import Gauge, Move
from faceflow.report.rows import Fields, ResultRows
from faceflow.report.wording import capitalised, joined, listed


def eye_losses(gauge: Gauge, recognizers: Sequence[str]) -> list[tuple[Fields, Move]]:
    """From the marks to each other source of eyes that works, the greatest clear loss first."""
    rows = gauge.rows
    pairs = [(gauge.plain(name, rows.marks), gauge.plain(name, eyes)) for name in recognizers for eyes in rows.eyes]
    losses = [
        (row, move)
        for marked, row in pairs
        if row and row is not marked and rows.works(row) and (move := gauge.move(marked, row)) and move.change
    ]
    return sorted(losses, key=lambda one: (one[1].verdict, one[1].gain))


def weakest_eyes(gauge: Gauge, losses: Sequence[tuple[Fields, Move]]) -> str:
    if not losses:
        return ""
    rows, (row, loss) = gauge.rows, losses[0]
    rest = "of the rest, " * bool(unusable(rows))
    if loss.verdict >= 0:
        return capitalised(f"{rest}no source of eyes does clearly worse than the marks.")
    hurt = {own["recognizer"] for own, move in losses if move.verdict < 0}
    spared = dict.fromkeys(own["recognizer"] for own, _ in losses if own["recognizer"] not in hurt)
    whose = f" for {row['recognizer']}" * (len(rows.recognizers) > 1)
    return joined(
        capitalised(f"{rest}the weakest condition is {rows.eyes_in_words(row['eyes'])}{whose}:"),
        f"using them instead of the marks {loss.told()}.",
        f"There is no clear loss for {listed(spared, 'or')}." * bool(spared),
    )


def weakest_group(rows: ResultRows, ranked: Sequence[Fields], briefly: bool = False) -> str:
    """Of the best system that has a real gap, or else of the best. `briefly` leaves a gap by chance unnamed."""
    found = [worst for row in ranked if (worst := worst_group(rows, row, tested=False)).told]
    if not found:
        return ""
    worst = max(found, key=lambda one: one.is_real)
    if briefly and not worst.is_real:
        return f"With {rows.eyes_in_words(rows.main_eyes)}, no group does clearly worse than the others."
    return worst.told
