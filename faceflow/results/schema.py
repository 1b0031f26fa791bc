"""A result row in summary.json, with its curves. It is plain JSON and names no subject and no image.

Rates are fractions, and None where they cannot be measured. A threshold is a distance: at or below it is accepted.
Publication puts `own_threshold` beside it, on the recognizer's own scale.

The other parts of summary.json are described where they are made:
- `breakdowns`: results/group_schema.py. `discard`: results/discard.py. `gates`: results/gates.py.
- `differences`, `splits` and the analyses of eye errors: studies/statistics/schema.py.
- `robustness`: studies/robustness/schema.py. `recommendations`: studies/remedies/schema.py.
- `sensitivity`: studies/sensitivity/outputs.py. `tradeoff`: studies/perturbation/variations.py.
- A pair list's rows: results/listed_pairs.py. The components study: studies/components/aggregation.py.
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
    false_matches: int
    fnmr: float | None
    fnmr_interval: Interval
    frr: float | None
    frr_interval: Interval
    fmr_bound: float  # how far binned impostor distances may overstate the FMR; 0 where it is exact


class HeldOut(TypedDict):
    """What a threshold achieves on subjects that it was not chosen on."""

    fmr: float
    fmr_interval: Interval
    false_matches: int
    fnmr: float
    fnmr_interval: Interval
    frr: float


class HeldOutSearches(TypedDict):
    fpir: float
    fpir_interval: Interval
    false_alarms: int
    fnir: float
    fnir_interval: Interval


class ChosenPoint(Point):
    held_out: HeldOut | None  # None where the threshold was given, or too little is known to leave subjects out


class NewPeople(TypedDict):
    """The threshold that keeps another one's FMR between two people whom hardening has not learnt from."""

    threshold: float | None
    fnmr: float | None  # of the run's own genuine comparisons
    fnmr_interval: Interval


class Working(TypedDict):
    """The threshold at which groups and committees are compared."""

    basis: str  # "deployed", "chosen in training", "clean pictures", "FMR 0.001", "FMR 0.01" or "EER"
    threshold: float | None
    held_out: HeldOut | None
    new_people: NewPeople | None  # None unless hardening has learnt from the test's subjects


class FnmrAtFmr(TypedDict):
    """A point of the ROC. With too few impostors for the target, all but `target` is None: "not measurable"."""

    target: float
    threshold: float | None
    fmr: float | None
    fnmr: float | None
    fnmr_interval: Interval
    fnmr_bound: float | None  # how far binned impostor distances may move the FNMR; 0 where it is exact
    frr: float | None
    false_matches: int | None
    held_out: HeldOut | None


class FnirAtFpir(TypedDict):
    target: float
    threshold: float | None
    fpir: float | None
    fnir: float | None
    fnir_interval: Interval
    false_alarms: int | None
    held_out: HeldOutSearches | None


class SearchPoint(TypedDict):
    """The threshold for a search of this gallery. Each probe, less its mates, stands in for a stranger."""

    threshold: float | None
    fpir: float | None
    fpir_interval: Interval
    fnir: float | None
    fnir_interval: Interval


class Restored(TypedDict):
    """What a committee does to the FMR at the single alignment's threshold, and the threshold that undoes it."""

    basis: str  # how the single alignment's threshold was set: "deployed", "FMR 0.001", "EER"
    single: ChosenPoint
    unadjusted: ChosenPoint  # this committee at the single alignment's threshold
    adjusted: ChosenPoint  # this committee at the threshold that restores the single alignment's FMR


class Verification(Failures):
    """What the rows of every study have."""

    genuine: int  # completed comparisons; 0 for committees that only rank
    impostors: int
    eer: float | None
    eer_interval: Interval
    eer_threshold: float | None
    eer_false_matches: int | None
    eer_bound: float | None  # how far binned impostor distances may move the EER; 0 where it is exact
    fnmr_at_fmr: list[FnmrAtFmr]  # FMR 1e-2 to 1e-6; empty for committees that only rank
    deployed: Point | None
    working: Working | None


class SearchRow(RowKey, Verification):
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
    fnir_at_fpir: list[FnirAtFpir]  # FPIR 1e-1 to 1e-3; empty without unmated probes
    search: SearchPoint | None
    restored: Restored | None


class Curve(RowKey):
    """Thinned for plotting. ROC is 1 - fnmr against fmr; DET is fnmr against fmr. Lists are empty where undefined."""

    ranks: list[int]
    cmc: list[float]
    fmr: list[float]  # rising, from 0
    fnmr: list[float]
    fpir: list[float]
    fnir: list[float]
