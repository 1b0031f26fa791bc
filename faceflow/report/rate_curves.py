"""The CMC, ROC, DET and open-set curves of any study, with the recognizers on the same axes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from faceflow.report import overlays
from faceflow.report.figures import Axis, Figure, Panel
from faceflow.report.overlays import Overlays
from faceflow.report.rows import Fields, ResultRows
from faceflow.report.wording import joined, listed

_QUOTED = 1e-3  # the rate at which papers read these curves
_FMR = "False match rate"


class _Plot(NamedTuple):
    name: str
    title: str
    x: Axis
    y: Axis
    points: Callable[[Fields], tuple[Sequence[float], Sequence[float]]]
    caption: str


_CMC = _Plot(
    "cmc",
    "Cumulative match characteristic (CMC)",
    Axis("Rank", limits=(1, None), whole=True),
    Axis("Probes identified", percent=True, limits=(None, 1), spans=[0.95]),
    lambda curve: (curve["ranks"], curve["cmc"]),
    "The share of probes whose own subject comes at that rank or better, of those whose subject is in the gallery. "
    "Ties count against the probe.",
)
_ROC = _Plot(
    "roc",
    "Receiver operating characteristic (ROC)",
    Axis(_FMR, True, "log", (None, 1), spans=[0.01]),
    Axis("True match rate", True, limits=(None, 1), spans=[0.95]),
    lambda curve: (curve["fmr"], [1 - rate for rate in curve["fnmr"]]),
    "The share of same-person pairs that are accepted, against the share of different-person pairs that are, as the "
    "threshold varies. Higher is better. Comparisons that failed are left out.",
)
_DET = _Plot(
    "det",
    "Detection error trade-off (DET)",
    Axis(_FMR, True, "probit", spans=[_QUOTED, 0.2]),
    Axis("False non-match rate", True, "probit", spans=[_QUOTED, 0.2]),
    lambda curve: (curve["fmr"], curve["fnmr"]),
    "The share of same-person pairs that are rejected, against the share of different-person pairs that are accepted, "
    "as the threshold varies. Lower is better. Both axes are in normal deviates, and a rate of 0 lies off them.",
)
_OPEN_SET = _Plot(
    "open-set",
    "Errors of open-set identification",
    Axis("False positive identification rate", True, "log", (None, 1), spans=[0.1]),
    Axis("False negative identification rate", True, limits=(0, None), spans=[0.05]),
    lambda curve: (curve["fpir"], curve["fnir"]),
    "The share of searches for an enrolled subject that miss them, against the share of searches for a stranger that "
    "return someone, as the threshold varies. Lower is better.",
)


def identification(rows: ResultRows) -> list[Figure]:
    if not (curves := [curve for curve in rows.part("curves") if curve.get("cmc")]):
        return []
    is_long = max(curve["ranks"][-1] for curve in curves) > 7
    plot = _CMC._replace(x=replace(_CMC.x, scale="log" if is_long else "linear"))
    return [replace(_main(rows, plot, curves), png=True), _by_eyes(rows, plot, curves), _by_variant(rows, plot, curves)]


def verification(rows: ResultRows, curves: Iterable[Fields], png: bool = False) -> list[Figure]:
    """Each of `curves` has a row's keys, "fmr" and "fnmr"."""
    curves = [curve for curve in curves if curve["fmr"]]
    unseen = [rows.system(curve) for curve in _shown(rows, curves) if not _has_both_errors(curve)]
    told = f"So does the whole curve of {listed(unseen)}." * bool(unseen)
    det = _main(rows, _DET._replace(caption=joined(_DET.caption, told)), curves)
    return [replace(_main(rows, _ROC, curves), png=png), det, _by_variant(rows, _ROC, curves)]


def open_set(rows: ResultRows) -> Figure:
    return _main(rows, _OPEN_SET, [curve for curve in rows.part("curves") if curve.get("fpir")])


def _has_both_errors(curve: Fields) -> bool:
    return any(0 < fmr < 1 and 0 < fnmr < 1 for fmr, fnmr in zip(curve["fmr"], curve["fnmr"], strict=True))


def _shown(rows: ResultRows, curves: Sequence[Fields]) -> Sequence[Fields]:
    return overlays.main_committees(rows, curves) if rows.recognizers[1:] else curves


def _main(rows: ResultRows, plot: _Plot, curves: Sequence[Fields]) -> Figure:
    return _figure(rows, plot, overlays.recognizers_together(rows, _shown(rows, curves)), curves)


def _by_eyes(rows: ResultRows, plot: _Plot, curves: Sequence[Fields]) -> Figure:
    shown = overlays.main_committees(rows, curves) if rows.eyes[1:] else []
    caption = joined(plot.caption, "The gap between two colours is what the source of the eyes costs.")
    plot = plot._replace(name=f"{plot.name}-by-eyes", title=f"{plot.name.upper()} by source of eyes", caption=caption)
    return _figure(rows, plot, overlays.sources_together(rows, shown), curves)


def _by_variant(rows: ResultRows, plot: _Plot, curves: Sequence[Fields]) -> Figure:
    """Each recognizer's committees or regions, unless the main figure has them on the same axes."""
    factor = "region" if rows.regions else "committee"
    has_more = len(rows.regions) > 1 or len(overlays.main_committees(rows, curves)) < len(curves)
    shown = overlays.main_eyes(rows, curves) if has_more and rows.recognizers[1:] else []
    plot = plot._replace(name=f"{plot.name}-by-{factor}", title=f"{plot.name.upper()} by {factor}")
    return _figure(rows, plot, overlays.recognizers_apart(rows, shown), curves)


def _figure(rows: ResultRows, plot: _Plot, placed: Overlays, curves: Sequence[Fields]) -> Figure:
    panels = [
        Panel(plot.x, plot.y, [replace(mark, x=x, y=y) for curve, mark in own for x, y in [plot.points(curve)]], title)
        for title, own in placed.items()
    ]
    shown = [curve for own in placed.values() for curve, _ in own]
    return Figure(plot.name, plot.title, panels, joined(plot.caption, overlays.scope(rows, shown, curves)))
