"""The conditions that most widen a gap between groups."""

from collections.abc import Iterator
from typing import NamedTuple

from faceflow.experiment.axes import CLEAN
from faceflow.report.group_gaps import RATES
from faceflow.report.robustness.sweep import Sweep, system_of
from faceflow.report.rows import LONG_TABLE, Fields, bracketed, grouped
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import SIGNIFICANCE, counted, joined, p_value, percent, percentage
from faceflow.results.rates import worsening

_LISTED = 3  # conditions, for each system and column


class _Widening(NamedTuple):
    condition: str
    by: str
    group: Fields
    rate: str
    gap: float  # how much worse the group is than the others
    clean_gap: float
    p: float  # corrected for all conditions too

    @property
    def order(self) -> tuple[bool, float]:
        """Small groups swing widest by chance, so a real gap goes before a wider one."""
        return self.p >= SIGNIFICANCE, max(self.clean_gap, 0) - self.gap


def _gap(group: Fields, rate: str) -> float:
    """There is no test where nobody makes an error, and then no gap."""
    test = group.get("tests", {}).get(rate)
    return worsening(rate, group[rate] - test["others"]) if test else 0


def _widenings(sweep: Sweep, system: Fields, breakdowns: list[Fields]) -> Iterator[_Widening]:
    """The widest for each condition and column."""
    whole = [one for one in breakdowns if (sweep.row(system, one["condition"]) or {}).get("located") == one["located"]]
    clean = {
        (one["by"], group["label"]): group for one in whole if one["condition"] == CLEAN for group in one["groups"]
    }
    rate = "rank1" if sweep.rate == "rank1" else "fnmr"
    for one in whole:
        found = [
            _Widening(one["condition"], one["by"], group, rate, gap, before, min(1, p * len(sweep.conditions)))
            for group in one["groups"]
            if (gap := _gap(group, rate)) > max(before := _gap(clean.get((one["by"], group["label"]), {}), rate), 0)
            for p in [group["tests"][rate]["corrected_p_value"]]
        ]
        yield from sorted(found, key=lambda widening: widening.order)[:1]


def _by_system(sweep: Sweep) -> Iterator[tuple[Fields, list[_Widening]]]:
    columns = (one for one in sweep.summary.get("breakdowns", ()) if one["kind"] == "column")
    breakdowns = grouped((system_of(one), one) for one in columns)
    for system in sweep.shown:
        found = _widenings(sweep, system, breakdowns.get(system_of(system), []))
        yield system, sorted(found, key=lambda one: one.order)


def widest(sweep: Sweep) -> str:
    """For the finding: the widest gap that is more than chance, if there is one."""
    real = [(system, one) for system, found in _by_system(sweep) for one in found[:1] if one.p < SIGNIFICANCE]
    return _sentence(sweep, *min(real, key=lambda own: own[1].order), tested=False) if real else ""


def parts(sweep: Sweep) -> list[str | Table]:
    lines: list[list[Cell]] = []
    sentences = []
    for system, found in _by_system(sweep):
        sentences += [_sentence(sweep, system, one) for one in found[:1] if one.p < SIGNIFICANCE]
        for own in grouped((one.by, one) for one in found).values():
            lines += [[sweep.key(system), *_cells(one)] for one in own[:_LISTED]]
    rate = RATES["rank1" if sweep.rate == "rank1" else "fnmr"]
    headers = [sweep.column, *map(Column, ("Column", "Condition", "Group")), Column(rate, "rate")]
    headers += [Column("Others", "rate"), Column("Gap", "points"), Column("Clean gap", "points"), Column("p", "p")]
    caption = joined(
        "A gap is how far one group is behind the other groups of its column. For each column, these are the",
        f"{_LISTED} conditions that most widen the gap that the clean probes have. Gaps that are more than chance come",
        "first, in bold. The widest of many gaps is partly luck, so p is corrected for all groups and",
        f"{counted(len(sweep.conditions), 'condition')}.",
        sweep.scope,
        "summary.json has every group under every condition.",
    )
    told = joined(*sentences) or "Each gap that a condition widens could be chance." * bool(lines)
    return [
        told,
        Table("widened-gaps", "Conditions that widen a gap", headers, lines, caption, 3, len(lines) > LONG_TABLE),
    ]


def _cells(one: _Widening) -> list[Cell]:
    rates = bracketed(one.group, one.rate), one.group["tests"][one.rate]["others"]
    gap = Bracketed(one.gap, strong=one.p < SIGNIFICANCE)
    return [one.by, one.condition, one.group["label"], *rates, gap, one.clean_gap, one.p]


def _sentence(sweep: Sweep, system: Fields, one: _Widening, tested: bool = True) -> str:
    evidence = f" ({p_value(one.p)})" * tested
    others = one.group["tests"][one.rate]["others"]
    group, rate = f"\u201c{one.group['label']}\u201d ({one.by})", "rank 1" if one.rate == "rank1" else "FNMR"
    return (
        f"For {sweep.name(system)}, {one.condition} is hardest on the group {group}: its {rate} is "
        f"{percent(one.group[one.rate])} against {percent(others)} for the others{evidence}, and the gap is "
        f"{percentage(one.gap - one.clean_gap)} points wider than on clean probes."
    )
