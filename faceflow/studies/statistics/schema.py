"""What `describe` adds to summary.json. It is plain JSON and names no subject and no image.

Rates are fractions, and None where they cannot be measured. A threshold is a distance: at or below it is accepted.
"""

from typing import TypedDict

from faceflow.metrics.failures import Failures

Interval = list[float] | None
"""Low and high, from the bootstrap over subjects."""


class RowKey(TypedDict):
    recognizer: str
    eyes: str
    committee: str


class Point(TypedDict):
    """Verification at one threshold. FMR and FNMR cover completed comparisons; FRR counts failures as rejections."""

    threshold: float | None
    fmr: float | None
    fmr_interval: Interval
    fnmr: float | None
    fnmr_interval: Interval
    frr: float | None
    fmr_bound: float  # how far binned impostor distances may overstate the FMR; 0 where it is exact


class FnmrAtFmr(TypedDict):
    """With too few impostors for the target, all but `target` is None: "not measurable"."""

    target: float
    threshold: float | None
    fmr: float | None
    fnmr: float | None
    fnmr_interval: Interval
    fnmr_bound: float | None  # how far binned impostor distances may move the FNMR; 0 where it is exact
    frr: float | None


class FnirAtFpir(TypedDict):
    target: float
    threshold: float | None
    fpir: float | None
    fnir: float | None
    fnir_interval: Interval


class Restored(TypedDict):
    """What a committee does to the FMR at the single alignment's threshold, and the threshold that undoes it."""

    basis: str  # how the single alignment's threshold was set: "deployed", "FMR 0.001", "EER"
    single: Point
    unadjusted: Point  # this committee at the single alignment's threshold
    adjusted: Point  # this committee at the threshold that restores the single alignment's FMR


class ResultRow(RowKey, Failures):
    probes: int  # with the failed and the unmated ones
    failed: int
    failures: dict[str, int]  # probes by reason
    failure_to_acquire: float | None
    failure_to_acquire_interval: Interval
    gallery: int
    gallery_failed: int
    failure_to_enrol: float | None
    faces: int | None  # alignments scored; None for a score file
    mated: int  # the denominator of the CMC
    hits: int
    rank1: float | None
    rank1_interval: Interval
    rank5: float | None
    rank5_interval: Interval
    rank10: float | None
    rank10_interval: Interval
    genuine: int  # completed comparisons; 0 for committees that only rank
    impostors: int
    eer: float | None
    eer_interval: Interval
    eer_threshold: float | None
    eer_bound: float | None  # how far binned impostor distances may move the EER; 0 where it is exact
    fnmr_at_fmr: list[FnmrAtFmr]  # FMR 1e-2 to 1e-6; empty for committees that only rank
    fnir_at_fpir: list[FnirAtFpir]  # FPIR 1e-1 to 1e-3; empty without unmated probes
    deployed: Point | None
    restored: Restored | None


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


class Difference(TypedDict):
    first: RowKey
    second: RowKey
    differs_in: list[str]  # some of "recognizer", "eyes", "committee"
    rank1: Rank1Change | None
    eer: Change | None
    fnmr: list[FnmrChange]  # at each FMR that both rows can measure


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


class Group(TypedDict):
    label: str
    probes: int
    mated: int  # the probes behind rank 1
    subjects: int
    failed: int
    failed_comparisons: int
    rank1: float | None
    rank1_interval: Interval
    fnmr: float | None
    fnmr_interval: Interval
    fmr: float | None  # the group's probes against the whole gallery
    fmr_interval: Interval
    fmr_within: float | None  # against gallery entries of the same group; manifest columns only
    fmr_within_interval: Interval


class Breakdown(RowKey):
    by: str  # a manifest column, "time lapse" or "localisation error"
    kind: str  # "column", "time_lapse" or "localisation"; the last two have their groups in rising order
    threshold: float | None  # common to all groups
    basis: str | None  # how it was set: "deployed", "FMR 0.001", "EER"
    groups: list[Group]


class Curve(RowKey):
    """Thinned for plotting. ROC is 1 - fnmr against fmr; DET is fnmr against fmr. Lists are empty where undefined."""

    ranks: list[int]
    cmc: list[float]
    fmr: list[float]  # rising, from 0
    fnmr: list[float]
    fpir: list[float]
    fnir: list[float]


class Description(TypedDict):
    results: list[ResultRow]
    differences: list[Difference]  # `first` comes before `second` in `results`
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


class SplitRow(RowKey):
    """An entry of summary["splits"]."""

    splits: int
    rates: dict[str, OverSplits]  # by the names that gates use: "rank1", "eer", "fnmr@1e-3" ...
