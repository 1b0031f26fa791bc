"""What a robustness run adds to summary.json, under "robustness" and in each result row."""

from typing import Any, TypedDict

from faceflow.experiment.axes import Level
from faceflow.results.schema import Interval, RowKey
from faceflow.studies.statistics.schema import Change, RowDifference


class Setup(RowKey):
    located: str  # "clean" or "degraded": the picture in which the points were found


class RowExtras(TypedDict):
    """Beside a search's or a pair list's own keys. `deployed` is at the threshold of the clean row."""

    condition: str  # "clean", "resolution=14" or a name
    located: str
    change: dict[str, Change]  # by rate: this row less the clean one, paired; empty in the clean row
    locator_change: dict[str, Change]  # where `located` is "degraded": this row less the one with clean points
    mean_cosine: float | None  # between each probe's template and its clean one


class AxisSummary(TypedDict):
    name: str
    unit: str
    harmless: float | None
    levels: list[Level]


class ConditionSummary(TypedDict):
    name: str
    axis: str | None  # None for a named condition
    levels: dict[str, Level]


class Step(TypedDict):
    level: float
    loss: float


class BreakingPoint(Setup):
    """Of one side of an axis. Losses are of the run's `rate`, against the clean row."""

    axis: str
    direction: int  # -1 for the levels below the harmless one, 1 for those above
    level: float | None  # where the loss reaches the tolerance, interpolated; None if it never does
    interval: Interval  # of the level, low then high; an end may be the harshest level measured
    tolerated: float  # the harshest measured level up to which none lost more; it may be the harmless one
    broken: float | None  # the next measured level
    reach: float  # how far along the axis's levels the break lies: 0 at the harmless one, 1 at the harshest
    measured: list[Step]  # from mild to harsh
    measurable: bool  # false where the clean row has no more than the tolerance to lose


class Means(Setup):
    """Over the levels of each axis, and then over the axes."""

    mvce: dict[str, float]  # by "fnmr@1e-3" and the like; faces that were not found count as errors
    mcei: float | None


class Overall(TypedDict):
    """Each whole system's mean of the run's `rate` over all conditions. Both are empty in a run without any."""

    results: list[dict[str, Any]]  # a `RowKey` with the rate and its interval
    differences: list[RowDifference]


class CoverMap(RowKey):
    """A square cover at each place, with clean points. Lengths are eye distances from between the eyes; y is down."""

    x: list[float]
    y: list[float]
    side: float
    probes: int
    loss: list[list[float]]  # [y][x], of the run's `rate`
    shift: list[list[float | None]]  # [y][x], of the mean genuine distance, as a share of the way to the impostors'


class RobustnessSummary(TypedDict):
    rate: str  # "rank1" or "frr"
    tolerance: float
    search: bool  # if so, the only result rows are the clean ones and the named conditions'
    axes: list[AxisSummary]
    conditions: list[ConditionSummary]  # of the result rows, without "clean"
    breaking_points: list[BreakingPoint]
    means: list[Means]
    overall: Overall
    maps: list[CoverMap]
    faces: int  # embedded under all conditions, with those of the breaking points and the maps
