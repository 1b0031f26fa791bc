"""The limits and ticks of a figure's axes, from matplotlib's scales and tickers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from matplotlib.scale import FuncScale, LinearScale, LogScale, ScaleBase
from matplotlib.ticker import LogLocator, MaxNLocator

from faceflow.report import lettering, wording
from faceflow.report.figures import Axis, Panel

_MOST_TICKS = 7
_PROBIT_TICKS = (1e-3, 0.01, 0.5, 0.2, 0.05, 0.8, 0.95, 0.99, 0.999, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
"""In the order in which they get room. Papers quote rates at 0.1 %."""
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

    def fractions(self, values: Sequence[float]) -> list[float]:
        """How far each lies from the lower limit to the upper one."""
        start, end, *places = self.scale.get_transform().transform(np.array([*self.limits, *values], float))
        return [(place - start) / (end - start) for place in places]


def shared(axes: Sequence[Axis], values: Sequence[list[float]]) -> list[list[float]]:
    """For each panel's axis, the least and the greatest of the values on all that equal it."""
    groups = [at if axis.alone else axes.index(axis) for at, axis in enumerate(axes)]
    ends: dict[int, list[float]] = {group: [] for group in groups}
    for group, own in zip(groups, values, strict=True):
        ends[group] += [min(own), max(own)] if own else []
    return [ends[group] for group in groups]


def plotted(panel: Panel) -> tuple[list[float], list[float]]:
    """The values that a panel's x and y axes must reach. A point counts only if both scales can hold it."""
    xs, ys = [*panel.x_rules], [*panel.y_rules]
    for series in panel.series:
        if series.kind == "histogram":
            xs += _held(panel.x, series.x)
            ys += _held(panel.y, [*series.y, 0])
        else:
            points = [(_held(panel.x, [x]), _held(panel.y, [y])) for x, y in zip(series.x, series.y, strict=True)]
            xs += [x[0] for x, y in points if x and y]
            ys += [y[0] for x, y in points if x and y]
        along, values = (panel.x, xs) if panel.y.names else (panel.y, ys)
        values += _held(along, [end for interval in series.intervals for end in interval or ()])
    if panel.heatmap:
        xs += edges(panel.heatmap.x)
        ys += edges(panel.heatmap.y)
    return xs, ys


def edges(centres: Sequence[float]) -> list[float]:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return [centres[0] - half, *(centre + half for centre in centres)]


def ruler(axis: Axis, values: Iterable[float], length: float = 180, upright: bool = False, pad: float = 0.03) -> Ruler:
    """With as many ticks as have room for their labels along `length` points."""
    scale = _SCALES[axis.scale][0]
    if axis.names:
        return Ruler(scale, (-0.6, len(axis.names) - 0.4), list(range(len(axis.names))), list(axis.names))
    start, end = scale.get_transform().transform(np.array(_span(axis, _held(axis, [*values, *axis.spans]) or [0.5])))
    margin = (end - start) * max(pad, 1e-9)
    low, high = scale.get_transform().inverted().transform(np.array([start - margin, end + margin], float))

    def marked(ticks: Iterable[float]) -> Ruler:
        inside = sorted(float(tick) for tick in ticks if low <= tick <= high)
        return Ruler(scale, (low, high), inside, [_label(tick * 100 if axis.percent else tick) for tick in inside])

    def fits(one: Ruler) -> bool:
        halves = [(lettering.SIZE if upright else lettering.width(label)) / 2 + 2 for label in one.labels]
        places = zip(one.fractions(one.ticks), halves, strict=True)
        return all((b - a) * length >= left + right for (a, left), (b, right) in pairwise(places))

    chosen = marked(())
    for tick in axis.ticks or _PROBIT_TICKS * (axis.scale == "probit"):
        chosen = more if fits(more := marked([*chosen.ticks, tick])) else chosen
    if axis.ticks or len(chosen.ticks) > 1:
        return chosen
    choices = (one for one in map(marked, _choices(axis, low, high)) if len(set(one.labels)) == len(one.labels))
    return next((one for one in choices if 2 <= len(one.ticks) <= _MOST_TICKS and fits(one)), marked([low]))


def _held(axis: Axis, values: Iterable[float | None]) -> list[float]:
    _, floor, ceiling = _SCALES[axis.scale]
    return [float(value) for value in values if value is not None and floor < value < ceiling]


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


def _choices(axis: Axis, low: float, high: float) -> Iterator[Sequence[float]]:
    """Round values from dense to sparse; then even steps, for an axis that is linear or spans too little for those."""
    if axis.scale == "log":
        yield from (LogLocator(subs=leads, numticks=99).tick_values(low, high) for leads in ((1, 2, 5), (1, 3), (1,)))
        decades = 10.0 ** np.arange(np.floor(np.log10(high)), np.log10(low), -1)
        yield from (decades[::step].tolist() for step in range(2, len(decades)))
    for most in range(_MOST_TICKS, 0, -1):
        yield MaxNLocator(most, steps=[1, 2, 5, 10], integer=axis.whole).tick_values(low, high)


def _label(value: float) -> str:
    """Never with an exponent, so that 0.00001 reads like its neighbours."""
    digits = np.format_float_positional(value or 0.0, 6, fractional=False, trim="-")
    return (digits if abs(value) < 1000 else f"{round(value, 3):,.10g}").replace("-", wording.MINUS)
