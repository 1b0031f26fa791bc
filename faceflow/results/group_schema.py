"""A result row's breakdowns in summary.json."""

from typing import TypedDict

from faceflow.results.schema import Interval, RowKey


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
