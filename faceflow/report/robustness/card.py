"""The card of breaking points and the sentence on the weakest, for the page, the terminal and Prefect."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from faceflow.experiment.axes import CLEAN, condition_name
from faceflow.report import wording
from faceflow.report.robustness.sweep import Stretch, Sweep
from faceflow.report.rows import Fields
from faceflow.report.tables import Bracketed, Cell, Column, Table

UNMEASURABLE = "not measurable"
_MOST = 2 / 3  # of a loss, for one part of the system to take the blame
_MOST_NAMED = 10  # conditions whose rates a terminal shows below the breaking points
_UNSPLIT = "The eyes were located only in the degraded pictures, so the locator's share is not known."
_CLEAN_POINTS = "The eyes are placed as in the clean picture, so the recognizer is to blame."
_Shaded = tuple[Cell, float | None]  # a cell, and how dark it is
_Filler = Callable[[Fields], _Shaded]  # of a line, by system


class _Break(NamedTuple):
    system: Fields
    side: Stretch
    point: Fields


def level_cell(side: Stretch, point: Fields | None) -> Cell:
    if not point:
        return None
    if not point["measurable"]:
        return UNMEASURABLE
    if point["level"] is None:
        return f"none {'up' if side.direction > 0 else 'down'} to {wording.number(side.levels[-1])}"
    return Bracketed(point["level"], point["interval"])


def _entry(sweep: Sweep, side: Stretch, system: Fields) -> _Shaded:
    if side.direction:
        point = sweep.breaking_point(system, side)
        cell = level_cell(side, point)
        return cell, 1 - point["reach"] if point and isinstance(cell, Bracketed) else None
    return _count(sweep, side.conditions, system)


def _count(sweep: Sweep, conditions: list[str], system: Fields) -> _Shaded:
    if not (losses := sweep.losses(system, conditions)):
        return None, None
    if not _has_enough_to_lose(sweep, system):
        return UNMEASURABLE, None
    broken = sum(map(sweep.is_broken, losses.values()))
    return f"{broken or 'none'} of {len(losses)}", broken / len(losses) or None


def _has_enough_to_lose(sweep: Sweep, system: Fields) -> bool:
    rate = sweep.value(system).value
    return rate is not None and sweep.is_broken(rate if sweep.rate == "rank1" else 1 - rate)


def card(sweep: Sweep, with_shades: bool = True) -> Table:
    """A run of named conditions alone has no breaking points, so its card gives their rates."""
    if not sweep.sides:
        return named_rates(sweep, with_shades)
    lines = [
        (side.label if side.direction else f"{side.title} (kinds that break it)", partial(_entry, sweep, side))
        for side in sweep.sides
    ]
    lines.append(("Named conditions that break it", partial(_count, sweep, list(sweep.named))))
    worsens = "rank 1 has fallen" if sweep.rate == "rank1" else "the false rejection rate (FRR) has risen"
    told = f"The level at which {worsens} by {sweep.allowed}."
    told += " The darker a cell, the earlier the break." * with_shades
    return _shaded(sweep, "card", "Breaking points", lines, told)


def named_rates(sweep: Sweep, with_shades: bool = True) -> Table:
    lines = [(name, partial(_rate, sweep, name)) for name in sweep.named]
    told = f"A cell is shaded where it is more than {sweep.allowed} worse than on clean probes." * with_shades
    return _shaded(sweep, "named-rates", f"{sweep.rate_title} under named conditions", lines, told)


def _shaded(sweep: Sweep, name: str, title: str, lines: Sequence[tuple[str, _Filler]], told: str) -> Table:
    """A column for each system, which starts with its clean rate. Lines with nothing to show are left out."""
    lines = [(f"{sweep.rate_title} on clean probes", partial(_rate, sweep, CLEAN)), *lines]
    filled = [[(label, None), *map(fill, sweep.shown)] for label, fill in lines]
    filled = [line for line in filled if any(cell is not None for cell, _ in line[1:])]
    rows, shades = [[cell for cell, _ in line] for line in filled], [[shade for _, shade in line] for line in filled]
    columns = [Column("Poor capture"), *(Column(sweep.name(system), "level") for system in sweep.shown)]
    relocated = "A locator works on the degraded picture, and a face that it loses counts as an error."
    relocated *= any(map(sweep.relocates, sweep.shown))
    caption = wording.joined(told, sweep.scope, relocated, "The poor captures are simulated.")
    return Table(name, title, columns, rows, caption, shades=shades)


def _rate(sweep: Sweep, condition: str, system: Fields) -> _Shaded:
    row = sweep.row(system, condition)
    loss = sweep.loss(row).value or 0
    return wording.percent(sweep.value(row).value), loss if sweep.is_broken(loss) else None


def _costs(sweep: Sweep, loss: str) -> str:
    return f"loses {loss} of rank 1" if sweep.rate == "rank1" else f"has its FRR raised by {loss}"


def _points(loss: float) -> str:
    return f"{wording.percentage(loss)} points"


def _breaks(sweep: Sweep, system: Fields) -> list[_Break]:
    """From the earliest."""
    found = [_Break(system, side, point) for side in sweep.sides if (point := sweep.breaking_point(system, side))]
    broken = [one for one in found if one.point["measurable"] and one.point["level"] is not None]
    return sorted(broken, key=lambda one: one.point["reach"])


def weakest(sweep: Sweep) -> str:
    """The earliest break on the card; or else the condition that costs most."""
    if breaks := [one for system in sweep.shown for one in _breaks(sweep, system)]:
        system, side, point = min(breaks, key=lambda one: one.point["reach"])
        name, costs = sweep.name(system), _costs(sweep, sweep.allowed)
        told = f"The weakest spot is {_lower(side)}: {name} {costs} at {side.at(point['level'], rounded=True)}."
        return wording.joined(told, _blame_for_break(sweep, system, side, point))
    able = [system for system in sweep.shown if _has_enough_to_lose(sweep, system)]
    if not able:
        return f"No breaking point can be measured: even on clean probes, {sweep.rate_name} has too little to lose."
    losses = [(loss, one, name) for one in able for name, loss in sweep.losses(one, sweep.conditions).items()]
    loss, system, condition = max(losses, key=lambda one: one[0], default=(0, able[0], ""))
    if not sweep.is_broken(loss):
        return f"Nothing breaks: no capture that was tried makes {sweep.rate_name} more than {sweep.allowed} worse."
    name, costs = sweep.name(system), _costs(sweep, _points(loss))
    told = f"The weakest spot is \u201c{condition}\u201d: {name} {costs} there."
    return wording.joined(told, _blame(sweep, system, condition, "that loss"))


def _lower(side: Stretch) -> str:
    """A plug-in's name keeps its case."""
    return side.title if side.title.startswith(side.axis) else side.title.lower()


def _blame_for_break(sweep: Sweep, system: Fields, side: Stretch, point: Fields) -> str:
    """By the shares at the first level past the break or, where that has no rows, by the break with clean points."""
    if side.axis == "points":
        return "The eyes and the other points are misplaced on purpose, so the recognizer is to blame."
    level = side.past(point)
    if not (sweep.about["search"] and sweep.relocates(system)):
        return _blame(sweep, system, condition_name(side.axis, level), f"the loss at {side.at(level)}")
    if not (alone := sweep.breaking_point(system, side, CLEAN)):
        return _UNSPLIT
    if alone["level"] is None or (alone["tolerated"] - point["broken"]) * side.direction >= 0:
        holds = side.at(alone["tolerated"])
        return f"The locator is to blame: with the clean picture's eyes, the recognizer holds to {holds}."
    breaks = side.at(alone["level"], rounded=True)
    return f"The recognizer is to blame: even with the clean picture's eyes it breaks at {breaks}."


def _blame(sweep: Sweep, system: Fields, condition: str, where: str) -> str:
    row = sweep.row(system, condition)
    whole, locator = sweep.loss(row), sweep.loss(row, "locator_change")
    if not whole.value or locator.value is None:
        chance = f"{where[0].upper()}{where[1:]} could be chance." * (whole.value is not None and not whole.strong)
        return wording.joined(_UNSPLIT if sweep.relocates(system) else _CLEAN_POINTS, chance)
    share, is_clear = min(max(locator.value / whole.value, 0), 1), locator.strong
    if share <= 1 - _MOST:
        verdict, share = "The recognizer is to blame, not the locator: it", 1 - share
        is_clear = sweep.loss(sweep.row(system, condition, CLEAN)).strong
    elif share >= _MOST:
        verdict = "The locator is to blame, not the recognizer: it"
    else:
        verdict = "Locator and recognizer share the blame: the locator"
    doubt = ", though that could be chance" * (not is_clear)
    part = "all" if share == 1 else f"{100 * share:.0f}\N{NO-BREAK SPACE}%"
    return f"{verdict} causes {part} of {where}{doubt}."


def soonest(sweep: Sweep, system: Fields) -> str:
    """Its earliest break, or nothing where it has none or `weakest` tells of it."""
    own, every = _breaks(sweep, system), [one for other in sweep.shown for one in _breaks(sweep, other)]
    if not own or own[0] == min(every, key=lambda one: one.point["reach"]):
        return ""
    _, side, point = own[0]
    return f"The weakest spot of {sweep.name(system)} is {_lower(side)}, at {side.at(point['level'], rounded=True)}."


def as_text(sweep: Sweep, with_weakest: bool = True) -> str:
    """For a terminal."""
    table = card(sweep, with_shades=False)
    lines = [[column.header for column in table.columns], *([cell.text for cell in row] for row in table.shown())]
    if sweep.sides and 0 < len(sweep.named) <= _MOST_NAMED:
        rates = named_rates(sweep).rows[1:]
        lines += [[f"{sweep.rate_title} under {name}", *map(str, cells)] for name, *cells in rates]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    grid = ["  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in lines]
    return wording.typed("\n".join(map(wording.printable, [*grid, table.caption, *[weakest(sweep)] * with_weakest])))
