"""The scale, limits and ticks of an axis, from matplotlib's scales and tickers."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from matplotlib.scale import FuncScale, LinearScale, LogScale, ScaleBase
from matplotlib.ticker import FixedLocator, Locator, LogLocator, MaxNLocator

from faceflow.report import wording
from faceflow.report.figures import Axis

_MOST_TICKS = 6
_PROBIT_TICKS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999)
_probit, _rate = (np.vectorize(function, otypes=[float]) for function in (NormalDist().inv_cdf, NormalDist().cdf))
_SCALES: dict[str, tuple[ScaleBase, float, float]] = {  # each with the bounds of what it can hold
    "linear": (LinearScale(None), -np.inf, np.inf),
    "log": (LogScale(None), 0, np.inf),
    "probit": (FuncScale(None, (lambda rates: _probit(np.clip(rates, 1e-12, 1 - 1e-12)), _rate)), 0, 1),
}


@dataclass(frozen=True)
class Ruler:
    """An axis as drawn."""

    scale: ScaleBase
    limits: tuple[float, float]
    ticks: list[float]
    labels: list[str]


def ruler(axis: Axis, values: Iterable[float | None], padded: bool = True) -> Ruler:
    scale, floor, ceiling = _SCALES[axis.scale]
    if axis.names:
        return Ruler(scale, (-0.6, len(axis.names) - 0.4), list(range(len(axis.names))), list(axis.names))
    span = _span(axis, [value for value in values if value is not None and floor < value < ceiling] or [0.5])
    start, end = scale.get_transform().transform(np.array(span, float))
    margin = (end - start) * (0.03 if padded else 1e-9)
    low, high = scale.get_transform().inverted().transform(np.array([start - margin, end + margin]))
    ticks = [tick for tick in axis.ticks or _ticks(axis, low, high) if low <= tick <= high]
    return Ruler(scale, (low, high), ticks, [_label(tick * 100 if axis.percent else tick) for tick in ticks])


def _span(axis: Axis, values: list[float]) -> tuple[float, float]:
    first, last = axis.limits
    low = min(*values, values[0] if last is None else last) if first is None else first
    high = max(*values, low) if last is None else last
    if high - low > 1e-9 * abs(high):
        return low, high
    if axis.scale != "linear":
        return low / 2, min(high * 2, (1 + high) / 2 if axis.scale == "probit" else np.inf)
    room = 0.05 if axis.percent else 1 if axis.whole else abs(high) / 10 or 1
    if axis.percent and 0 <= low <= 1:
        return max(low - room, 0), min(high + room, 1)
    return (low, high + room) if first is not None else (low - room, high + room)


def _ticks(axis: Axis, low: float, high: float) -> list[float]:
    """The densest round values that fit, or even steps where the axis is linear or spans too little for those."""
    choices: dict[str, list[Locator]] = {
        "log": [*(LogLocator(subs=leads, numticks=99) for leads in ((1, 2, 5), (1, 3))), LogLocator(numticks=7)],
        "probit": [FixedLocator(_PROBIT_TICKS), FixedLocator((1e-6, 1e-4, 0.01, 0.2, 0.5, 0.95, 0.999))],
    }
    for locator in choices.get(axis.scale, ()):
        ticks = [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
        if 2 <= len(ticks) <= _MOST_TICKS + (locator is choices[axis.scale][-1]):
            return ticks
    return list(MaxNLocator(_MOST_TICKS + 1, steps=[1, 2, 5, 10], integer=axis.whole).tick_values(low, high))


def _label(value: float) -> str:
    return f"{value or 0:,.6g}".replace("-", wording.MINUS) if abs(value) < 1e5 else f"{value:,.0f}"
