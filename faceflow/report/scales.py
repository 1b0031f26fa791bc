"""Limits and ticks of an axis. Values are transformed here, because matplotlib's own scales and locators are slow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

from faceflow.report import wording
from faceflow.report.figures import Axis

_PROBIT_TICKS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999)
_MOST_TICKS = 6
_TINY = 1e-12


@dataclass(frozen=True)
class Ruler:
    """An axis as drawn, in transformed units."""

    limits: tuple[float, float]
    ticks: list[float]
    labels: list[str]


def place(axis: Axis, value: float | None) -> float:
    """Where a value lies along the axis. Those that its scale cannot hold lie far outside."""
    if value is None:
        return math.nan
    if axis.scale == "log":
        return math.log10(max(value, _TINY))
    return NormalDist().inv_cdf(min(max(value, _TINY), 1 - _TINY)) if axis.scale == "probit" else value


def ruler(axis: Axis, values: Iterable[float | None], padded: bool = True) -> Ruler:
    if axis.names:
        return Ruler((-0.6, len(axis.names) - 0.4), list(range(len(axis.names))), list(axis.names))
    low, high = _span(axis, values)
    ticks = list(axis.ticks) or _ticks(axis, low, high)
    start, end = place(axis, low), place(axis, high)
    margin = 0.03 * (end - start) * padded
    ticks = [tick for tick in ticks if start - margin - _TINY <= place(axis, tick) <= end + margin + _TINY]
    labels = [_label(tick * 100 if axis.percent else tick) for tick in ticks]
    return Ruler((start - margin, end + margin), [place(axis, tick) for tick in ticks], labels)


def _span(axis: Axis, values: Iterable[float | None]) -> tuple[float, float]:
    floor, ceiling = {"linear": (-math.inf, math.inf), "log": (0, math.inf), "probit": (0, 1)}[axis.scale]
    held = [value for value in values if value is not None and floor < value < ceiling] or [0.5]
    first, last = axis.limits
    low = min(*held, held[0] if last is None else last) if first is None else first
    high = max(*held, low) if last is None else last
    if high - low > 1e-9 * abs(high):
        return low, high
    if axis.scale != "linear":
        return low / 2, min(high * 2, (1 + high) / 2 if axis.scale == "probit" else math.inf)
    room = 0.05 if axis.percent else 1 if axis.whole else abs(high) / 10 or 1
    if axis.percent and 0 <= low <= 1:
        return max(low - room, 0), min(high + room, 1)
    return (low, high + room) if first is not None else (low - room, high + room)


def _ticks(axis: Axis, low: float, high: float) -> list[float]:
    if axis.scale == "probit":
        ticks = [tick for tick in _PROBIT_TICKS if low <= tick <= high]
        return [tick for tick in ticks if len(ticks) <= _MOST_TICKS or tick not in (1e-5, 1e-3, 0.05, 0.8)]
    if axis.scale == "log":
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            ticks = [tick for power in powers for lead in leads if low <= (tick := float(f"{lead}e{power}")) <= high]
            if len(ticks) <= _MOST_TICKS:
                break
        return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)] if len(ticks) > 1 else [low, high]
    rough = (high - low) / (_MOST_TICKS + 0.4)
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(next(lead * power for lead in (1, 2, 5, 10) if lead * power >= rough), axis.whole)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _label(value: float) -> str:
    return f"{value or 0:,.6g}".replace("-", wording.MINUS) if abs(value) < 1e5 else f"{value:,.0f}"
