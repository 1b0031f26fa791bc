"""What `describe` adds to summary.json. faceflow/results/schema.py has the result rows."""

from typing import NotRequired, TypedDict

from faceflow.results.group_schema import Breakdown
from faceflow.results.schema import Curve, Interval, RowKey, SearchRow


class Change(TypedDict):
    """A rate of `second` minus that of `first`, on the same subjects."""

    difference: float
    interval: Interval
    p_value: float


class Rank1Change(Change):
    """Its p-value is over subjects, while `gained` and `lost` count probes."""

    gained: int  # probes that only `second` has at rank 1
    lost: int


class FnmrChange(Change):
    target: float  # the FMR


class RowDifference(TypedDict):
    first: RowKey
    second: RowKey
    differs_in: list[str]  # some of "recognizer", "eyes", "committee"
    rank1: Change | None  # a `Rank1Change`, unless it is of a mean over conditions
    eer: Change | None
    fnmr: list[FnmrChange]  # at each FMR that both rows can measure
    accuracy: NotRequired[Change]  # these three where both rows have the rate
    frr: NotRequired[Change]
    rank1_under_error: NotRequired[Change]


class RankChange(RowKey):
    """The paper's Table 1: this committee's ranks against the single alignment's. An amount is a mean, in ranks."""

    improved: int
    improved_amount: float | None
    degraded: int
    degraded_amount: float | None
    unchanged: int


class Spread(TypedDict):
    """A histogram has one more edge than counts; both are empty where `count` is 0."""

    count: int
    mean: float | None
    sd: float | None
    median: float | None
    min: float | None
    max: float | None
    edges: list[float]
    counts: list[int]


class Extremity(RowKey):
    """The paper's Fig. 6: how many SDs the nearest distance lies below the mean. All entries share their edges."""

    right: Spread
    wrong: Spread


class Localisation(TypedDict):
    """One source of probe eyes other than the marks. Errors count each eye of each marked probe."""

    eyes: str
    probes: int  # with eyes from this source
    pixels: Spread
    eye_distances: Spread
    mean_eye_distance: float | None  # in pixels, between the marks
    guessed_eyes: int
    several_faces: int  # probes in which more than one face was seen


class Description(TypedDict):
    results: list[SearchRow]
    differences: list[RowDifference]  # `first` comes before `second` in `results`
    rank_changes: list[RankChange]
    extremity: list[Extremity]
    localisation: list[Localisation]
    time_lapse: Spread | None  # in days
    breakdowns: list[Breakdown]
    curves: list[Curve]
    confidence: float


class OverSplits(TypedDict):
    mean: float
    sd: float | None
    min: float
    max: float
    values: list[float | None]  # one for each split
    fewest_errors: int | None  # the false matches, or false alarms, that it rests on in the split with the fewest


class SplitRow(RowKey):
    """An entry of summary["splits"]."""

    splits: int
    rates: dict[str, OverSplits]  # by the names that gates use: "rank1", "eer", "fnmr@1e-3" ...
