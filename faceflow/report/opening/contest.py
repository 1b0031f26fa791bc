"""Which recognizer, and which source of eyes, does best. The best must clearly beat each of the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from faceflow.report.opening.gauge import Gauge, Move
from faceflow.report.rows import Fields, change_cells, grouped
from faceflow.report.tables import Column, Table
from faceflow.report.wording import capitalised, joined, listed, percent

_Naming = Callable[[Fields], str]
_MOST_NAMED = 2  # further systems that tie with the best


def best_recognizer(gauge: Gauge, ranked: Sequence[Fields]) -> str:
    """Nothing, unless there are several."""
    is_alike = len({row.get("committee") for row in ranked}) == 1
    return _contest(gauge, ranked, lambda row: row["recognizer"] if is_alike else gauge.rows.system(row), "does")


def standings(gauge: Gauge) -> Table | None:
    """Every result row against the recognizer that leads, for a page that has no other table of these differences."""
    if not (ranked := gauge.contestants()) or not gauge.rows.all[1:]:
        return None
    lines = []
    for row in gauge.ranked(gauge.rows.all):
        move = gauge.move(ranked[0], row)
        change = move and move.change and {**move.change, "difference": move.after - move.before}
        lines.append((row, [gauge.value(row), *change_cells(change, "difference")]))
    rate, leader = capitalised(gauge.name.removeprefix("the ")), gauge.rows.system(ranked[0])
    columns = [Column(rate, "rate"), Column("Difference", "points"), Column("p", "p")]
    told = (
        f"Differences are from {leader}, on the same subjects. Bold is more than chance explains, with no correction."
    )
    return gauge.rows.table(
        "standings", "The systems, from the best", columns, lines, joined(told, gauge.rows.brackets)
    )


def _locators(gauge: Gauge, recognizer: str) -> list[Fields]:
    """From the best. The marks are no locator, so they stay out. A lone locator's galleries compete instead."""
    rows = gauge.rows
    sources = [eyes for eyes in rows.eyes if rows.probe_source(eyes) == eyes != "marked"]
    if not sources[1:] and rows.marks not in rows.eyes:
        sources = rows.eyes
    return gauge.field((recognizer, eyes) for eyes in sources)


def winning_locators(gauge: Gauge, recognizers: Sequence[str]) -> dict[str, str | None]:
    """For each recognizer that has several. None where no locator is clearly best."""
    ranked = {name: _locators(gauge, name) for name in recognizers}
    return {name: None if _rivals(gauge, own) else own[0]["eyes"] for name, own in ranked.items() if own[1:]}


def best_locator(gauge: Gauge, recognizers: Sequence[str]) -> str:
    """In full for the first of `recognizers` that has a clear winner."""
    rows, winners = gauge.rows, winning_locators(gauge, recognizers)
    if not winners:
        return ""
    first = min(winners, key=lambda name: winners[name] is None)
    told = _contest(gauge, _locators(gauge, first), lambda row: rows.eyes_in_words(row["eyes"]), "do")
    others = grouped((eyes, name) for name, eyes in winners.items() if name != first)
    same = others.pop(winners[first], []) if winners[first] else []
    verdicts = {
        f"{rows.eyes_in_words(eyes)} do best" if eyes else "none is clearly best": own for eyes, own in others.items()
    }
    return joined(
        f"With {first}, {told}",
        f"The same holds for {listed(same)}." * bool(same),
        *(f"With {listed(names)}, {verdict}." for verdict, names in verdicts.items()),
    )


def _leads(gauge: Gauge, ranked: Sequence[Fields]) -> list[tuple[Fields, Move]]:
    """From each of the others to the first."""
    return [(row, move) for row in ranked[1:] if (move := gauge.move(row, ranked[0]))]


def _rivals(gauge: Gauge, ranked: Sequence[Fields]) -> list[tuple[Fields, Move]]:
    return [(row, lead) for row, lead in _leads(gauge, ranked) if lead.verdict <= 0]


def _against(lead: Move, other: str) -> str:
    return f"{lead.gauge.name} is {percent(lead.after)} against {percent(lead.before)} for {other}{lead.size}"


def _contest(gauge: Gauge, ranked: Sequence[Fields], name: _Naming, does: str) -> str:
    if not (leads := _leads(gauge, ranked)):
        return ""
    best, rivals = ranked[0], _rivals(gauge, ranked)
    row, lead = (rivals or leads)[0]
    if not rivals:
        return f"{name(best)} {does} best: {_against(lead, name(row) + ', the runner-up' * bool(leads[1:]))}."
    if lead.change is None:
        return f"For {name(best)}, {_against(lead, name(row))}. This run has no paired test of that difference."
    tied = [best, *(row for row, _ in rivals)]
    versus = "for both" if lead.before == lead.after else f"against {percent(lead.before)}"
    more = f"any of {len(tied) - 2} others" if tied[2 + _MOST_NAMED :] else listed(map(name, tied[2:]), "or")
    beaten = [(row, lead) for row, lead in leads if lead.verdict > 0]
    return joined(
        f"{name(best)} and {name(row)} are too close to tell apart: {gauge.name} is {percent(lead.after)} {versus}"
        f"{lead.size}.",
        f"Nor {does} {name(best)} clearly beat {more}." * bool(more),
        _by_errors(gauge, tied, name),
        *(f"{name(best)} {does} beat {name(row)}, at {percent(lead.before)}{lead.size}." for row, lead in beaten[:1]),
    )


def _by_errors(gauge: Gauge, tied: Sequence[Fields], name: _Naming) -> str:
    """Deep models tie at rank 1 long before they do in their errors."""
    errors = replace(gauge, rate="eer", fmr=None)
    ranked = errors.ranked(tied)
    if not ranked[1:] or _rivals(errors, ranked):
        return ""
    row, lead = _leads(errors, ranked)[0]
    return capitalised(f"their errors do differ: for {name(ranked[0])}, {_against(lead, name(row))}.")
