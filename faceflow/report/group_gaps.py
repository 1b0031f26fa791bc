"""Whether groups differ: a sentence on the worst one, the tests between them, and the summaries of their gaps."""

from collections.abc import Sequence
from typing import NamedTuple

from faceflow.report.rows import Fields, ResultRows, basis, is_lopsided, key_of
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import SIGNIFICANCE, counted, joined, p_value, percent
from faceflow.results.groupings import fewest_false_matches
from faceflow.results.rates import FALSE_MATCHES, worsening
from faceflow.results.support import few

RATES = {
    "rank1": "Rank 1",
    "accuracy": "Accuracy",
    "shared_accuracy": "Shared accuracy",
    "fnmr": "FNMR",
    "fmr": "FMR",
    "fmr_within": "FMR within",
}
_IN_WORDS = {
    "rank1": "rank 1",
    "shared_accuracy": "accuracy at shared thresholds",
    "fmr_within": "FMR within the group",
}
_SUMMARIES = {
    "garbe": (
        "GARBE",
        "GARBE, the Gini aggregation rate for biometric equitability, is 0 for equal groups, and at most 1.",
    ),
    "fdr": ("FDR", "FDR, the fairness discrepancy rate, is 1 for equal groups."),
    "fnmr_ratio": ("Worst FNMR / geometric mean", ""),
    "fmr_ratio": ("Worst FMR / geometric mean", ""),
    "accuracy_sd": ("SD of accuracy (points)", ""),
    "error_ratio": ("Greatest error / least", ""),
}


class _Gap(NamedTuple):
    """A group's rate, with its test against the others."""

    breakdown: Fields
    group: Fields
    rate: str

    @property
    def test(self) -> Fields:
        found: Fields = self.group["tests"][self.rate]
        return found

    @property
    def error(self) -> float:
        """Higher is worse."""
        return worsening(self.rate, self.group[self.rate])


def _stands_out(group: Fields, rate: str) -> bool:
    return bool(group.get("tests", {}).get(rate, {}).get("corrected_p_value", 1) < SIGNIFICANCE)


def _scant(group: Fields, rate: str) -> str:
    return few(group.get(FALSE_MATCHES.get(rate, "")))


def cell(group: Fields, rate: str) -> Bracketed:
    """An FMR that rests on few false matches has their number below it, in a note as narrow as its interval."""
    count = group.get(FALSE_MATCHES.get(rate, ""))
    note = (f"only {count}" if count else "none") if few(count) else ""
    return Bracketed(group.get(rate), group.get(f"{rate}_interval"), _stands_out(group, rate), note)


def sentences(rows: ResultRows) -> list[str]:
    """One for each recognizer, by rising EER. It is about the row that the finding compares, or the best region."""
    main = [row for row in rows.all if "case" in row or key_of(row)[1] == rows.main_eyes]
    main.sort(key=lambda row: ([row.get("committee") != name for name in ("single", rows.committee)], _eer(row)))
    first = {row["recognizer"]: row for row in reversed(main)}
    return [sentence for row in sorted(first.values(), key=_eer) if (sentence := worst_group(rows, row).told)]


def _eer(row: Fields) -> float:
    return 1 if row.get("eer") is None else float(row["eer"])


def _gaps(breakdowns: Sequence[Fields]) -> list[_Gap]:
    return [_Gap(one, group, rate) for one in breakdowns for group in one["groups"] for rate in group.get("tests", ())]


class WorstGroup(NamedTuple):
    told: str = ""
    is_real: bool = False


def worst_group(rows: ResultRows, row: Fields, tested: bool = True) -> WorstGroup:
    """The worst group in the first rate that has a real gap, or else in the first that has any."""
    own = [one for one in rows.part("breakdowns") if one["kind"] == "column" and key_of(one) == key_of(row)]
    told = [gap for gap in _gaps(own) if gap.rate != "shared_accuracy" or not is_lopsided(row)]
    worse = [gap for gap in told if gap.error > worsening(gap.rate, gap.test["others"])]
    if not worse:
        return WorstGroup()
    real = [gap for gap in worse if _stands_out(gap.group, gap.rate)]
    worst = min(real or worse, key=lambda gap: (list(RATES).index(gap.rate), -gap.error))
    (breakdown, group, rate), test = worst, worst.test
    is_worst = all(gap.error <= worst.error for gap in worse if gap.rate == rate)
    scant = f" ({counts})" if (counts := _scant(group, rate)) else ""
    words = _IN_WORDS.get(rate, RATES[rate])
    if rate in ("fnmr", "fmr", "fmr_within") and breakdown["threshold"] is not None:
        words += f" at the system's threshold ({basis(breakdown['basis'])})"
    chance = "more than chance explains" if real else "a gap that could be chance"
    corrected = f", corrected for {counted(breakdown['tests'], 'test')}" * (breakdown["tests"] > 1)
    evidence = f" ({p_value(test['corrected_p_value'])}{corrected})" * tested
    return WorstGroup(
        f"For {rows.system(row)}, the worst group{'' if is_worst else ' that is large enough to tell'} is "
        f"\u201c{group['label']}\u201d, by {breakdown['by']}: its {words} is {percent(group[rate])}{scant} "
        f"against {percent(test['others'])} for the others, {chance}{evidence}.",
        bool(real),
    )


def tests(rows: ResultRows) -> Table:
    columns = [Column("Column"), Column("Group"), Column("Rate"), Column("Its own", "rate"), Column("Others", "rate")]
    columns += [Column("p", "p"), Column("Corrected p", "p")]
    lines: list[tuple[Fields, list[Cell]]] = []
    for gap in _gaps([one for one in rows.part("breakdowns") if rows.is_main(one)]):
        one, group, rate = gap
        own = Bracketed(group[rate], strong=_stands_out(group, rate), note=_scant(group, rate))
        test = [gap.test[key] for key in ("others", "p_value", "corrected_p_value")]
        lines.append((one, [one["by"], group["label"], RATES[rate], own, *test]))
    caption = (
        "Each group is tested against all the other groups of its column, by resampling subjects. "
        "The corrected p allows for all the tests of one system, by Holm's method."
    ) + " summary.json has those of the other committees." * (rows.committees != rows.main_committees)
    return rows.table("group-tests", "Tests between groups", columns, lines, caption, more_keys=3, folded=True)


def summaries(rows: ResultRows, breakdowns: Sequence[Fields]) -> Table:
    columns = [Column("Column"), Column("Summary"), Column("Measured", "number", 3), Column("Shuffled", "number", 3)]
    lines: list[tuple[Fields, list[Cell]]] = []
    notes = {}
    for one in breakdowns:
        for name, own in one.get("summaries", {}).items():
            unit, (title, notes[name]) = 100 if name == "accuracy_sd" else 1, _SUMMARIES[name]
            ends = [unit * end for end in own["shuffled_interval"] or ()]
            by_chance = Bracketed(unit * own["shuffled"], ends) if ends else None
            scant = few(fewest_false_matches(one["groups"], name))
            value = Bracketed(unit * own["value"], note=scant and f"{scant} in one group")
            lines.append((one, [one["by"], title, value, by_chance]))
    caption = joined(
        "Even equal groups show a gap in a small sample. \u201cShuffled\u201d is the median when subjects are shuffled",
        f"between the groups, and {rows.confidence} of shuffles fall within the brackets.",
        *notes.values(),
        "In a ratio, a group without an error counts as having half of one.",
    )
    return rows.table("group-summaries", "Gaps between groups", columns, lines, caption, more_keys=2)
