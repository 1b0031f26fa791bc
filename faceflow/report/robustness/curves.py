"""A curve for each side of each axis, with the systems overlaid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from faceflow.experiment.axes import CLEAN, DEGRADED
from faceflow.report import overlays
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.robustness.sweep import Stretch, Sweep
from faceflow.report.rows import Fields, bracketed
from faceflow.report.tables import Bracketed
from faceflow.report.wording import joined
from faceflow.results.rates import worsening

_DASHED = 1


def _sides(sweep: Sweep) -> list[Stretch]:
    return [] if sweep.about["search"] else [side for side in sweep.sides if side.direction]


def _rows(sweep: Sweep, system: Fields, side: Stretch, located: str = "") -> list[Fields | None]:
    """From the clean one to the harshest."""
    return [system, *(sweep.row(system, condition, located) for condition in side.conditions)]


def _line(sweep: Sweep, system: Fields, side: Stretch, rates: Sequence[Bracketed]) -> Series:
    values, intervals = [rate.value for rate in rates], [rate.interval for rate in rates]
    return sweep.styled(Series([side.harmless, *side.levels], values, kind="joined dots", intervals=intervals), system)


def _beside(line: Series, label: str) -> Series:
    return replace(line, label=f"{line.label}, {label}", kind="line", dash=line.dash + _DASHED, intervals=())


def _x(side: Stretch) -> Axis:
    label = side.measure[:1].upper() + side.measure[1:] or "Level"
    return Axis(label, scale="log" if side.by_ratio else "linear", reverse=side.direction < 0, alone=True)


def _limit(sweep: Sweep, system: Fields) -> float | None:
    """The rate at which the tolerance is used up."""
    clean = sweep.value(system).value
    limit = None if clean is None else clean + worsening(sweep.rate, sweep.tolerance)
    return limit if limit is not None and 0 < limit < 1 else None


def _rate_lines(sweep: Sweep, system: Fields, side: Stretch) -> Iterator[Series]:
    yield (line := _line(sweep, system, side, [*map(sweep.value, _rows(sweep, system, side))]))
    if all(any(_rows(sweep, system, side, located)[1:]) for located in (CLEAN, DEGRADED)):
        alone = _line(sweep, system, side, [*map(sweep.value, _rows(sweep, system, side, CLEAN))])
        yield _beside(alone, "aligned as in the clean picture")
    if (point := sweep.breaking_point(system, side)) and point["level"] is not None:
        yield Series([point["level"]], [_limit(sweep, system)], kind="ring", colour=line.colour, shade=line.shade)


def rates(sweep: Sweep) -> Figure:
    y = Axis(sweep.rate_title, percent=True, limits=(0, 1))
    limits = sorted({limit for system in sweep.shown if (limit := _limit(sweep, system))})
    panels = []
    for side in _sides(sweep):
        lines = [line for system in sweep.shown for line in _rate_lines(sweep, system, side)]
        panels.append(Panel(_x(side), y, lines, side.title, y_rules=limits))
    dashed = (
        "For a solid line, the locator finds the face's points in the degraded picture. A dashed line uses those of "
        "the clean picture, so the gap between the two is what the locator loses."
    )
    caption = joined(
        f"Captures get worse from left to right. Upright lines are {sweep.clean.intervals}.",
        f"A dotted line lies {sweep.allowed} from each clean rate. A ring on it marks the breaking point, where that",
        "much is lost. Rings are found at finer levels than the dots, so they may lie off the curves.",
        dashed * any(line.kind == "line" for panel in panels for line in panel.series),
        sweep.scope,
    )
    return Figure("curves", f"{sweep.rate_title} as captures get worse", panels, caption, columns=3)


def at_threshold(sweep: Sweep) -> Figure:
    y, panels = Axis("Error rate", percent=True, limits=(0, 1)), []
    systems = [system for system in sweep.shown if system.get("deployed")]
    for side in _sides(sweep) if systems else ():
        lines = []
        for system in systems:
            points = [row and row["deployed"] for row in _rows(sweep, system, side)]
            fnmr, fmr = (_line(sweep, system, side, [bracketed(one, r) for one in points]) for r in ("fnmr", "fmr"))
            lines += [replace(fnmr, label=f"{fnmr.label}, false non-matches"), _beside(fmr, "false matches")]
        panels.append(Panel(_x(side), y, lines, side.title))
    caption = joined(
        "The false non-match rate and the false match rate, at the threshold that was set on clean probes. Faces that",
        f"were not found are left out. Upright lines are {sweep.clean.intervals}.",
        overlays.unplotted(sweep.clean, systems),
        sweep.scope,
    )
    return Figure("threshold-curves", "Errors at a fixed threshold as captures get worse", panels, caption, columns=3)
