"""Paired differences between result rows, and the spread of rates over repeated splits."""

from collections.abc import Iterator
from itertools import combinations

from faceflow.report.parts import Section
from faceflow.report.rows import LONG_TABLE, Fields, ResultRows, RowName, change_cells, power
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import counted
from faceflow.results.rates import rate_name
from faceflow.results.support import few, rests_on

ARROW = "\N{RIGHTWARDS ARROW}"
SPLIT_RATES = {"rank1": "Rank 1", "eer": "EER", "fnmr@1e-3": f"FNMR at FMR {power(1e-3)}"}


def _pairs(rows: ResultRows) -> Iterator[tuple[str, str, RowName, RowName]]:
    """Committees against the single alignment; then eye sources and recognizers against each other."""
    words, sources = rows.committee_in_words, rows.column("eyes").words
    for setup in rows.setups:
        first, *others = sorted((key for key in rows.by_key if key[:2] == setup), key=lambda key: key[2] != "single")
        for other in others:
            yield rows.title(rows.setups[setup]), f"{words(first[2])} {ARROW} {words(other[2])}", first, other
    for committee in rows.main_committees:
        for name in rows.recognizers:
            for one, two in combinations(sorted(rows.eyes, key=lambda eyes: eyes != "marked"), 2):
                yield (
                    f"{name}, {words(committee)}",
                    f"{sources[one]} {ARROW} {rows.eyes_in_words(two)}",
                    (name, one, committee),
                    (name, two, committee),
                )
    for committee in rows.main_committees:
        for eyes in rows.eyes:
            for one, two in combinations(rows.recognizers, 2):
                yield (
                    f"{rows.eyes_in_words(eyes)}, {words(committee)}",
                    f"{one} {ARROW} {two}",
                    (one, eyes, committee),
                    (two, eyes, committee),
                )


def _at_fmr(change: Fields) -> tuple[str, str, Fields]:
    return rate_name("fnmr", change["target"]), f"FNMR at FMR {power(change['target'])}", change


def _few(rows: ResultRows, keys: tuple[RowName, RowName], rate: str) -> str:
    return rests_on(rows.by_key[keys[0]], rate) or rests_on(rows.by_key[keys[1]], rate)


def section(rows: ResultRows) -> Section:
    lines = list(zip(_pairs(rows.keyed), _pairs(rows), strict=True))
    pairs = [(line[:2], line[2:], found) for line, _ in lines if (found := rows.difference(*line[2:]))]
    keyed = [
        Column(header, words={line[:2][at]: in_words[:2][at] for line, in_words in lines})
        for at, header in enumerate(("Within", "Change"))
    ]
    bold = (
        f"The test is paired over subjects, and p is not corrected for the number of tests. {rows.brackets} Bold marks "
        "p < 0.05 with an interval that excludes 0. Pairs of results that are not listed are in summary.json."
    )
    ranks = [
        [*names, found["rank1"]["gained"], found["rank1"]["lost"], *change_cells(found["rank1"], "difference")]
        for names, _, found in pairs
        if found["rank1"]
    ]
    columns = [*keyed, Column("Gained", "count"), Column("Lost", "count"), Column("Rank 1", "points"), Column("p", "p")]
    caption = f"How many probes each change gains and loses at rank 1, and what that does to the rate. {bold}"
    rank_table = Table(
        "rank1-differences", "Differences in rank 1", columns, ranks, caption, 2, len(ranks) > LONG_TABLE
    )
    errors = [
        [*names, title, *change_cells(change, "difference", _few(rows, keys, rate))]
        for names, keys, found in pairs
        for rate, title, change in [("eer", "EER", found["eer"]), *map(_at_fmr, found["fnmr"])]
        if change
    ]
    columns = [*keyed, Column("Rate"), Column("Difference", "points"), Column("p", "p")]
    caption = (
        "What each change does to the equal error rate (EER), and to the false non-match rate (FNMR) at a fixed false "
        f"match rate (FMR). A negative difference is an improvement. {bold}"
    )
    title = "Differences in EER and FNMR"
    error_table = Table("error-differences", title, columns, errors, caption, 3, len(errors) > LONG_TABLE)
    return Section("Paired differences", [rank_table, error_table])


def split_section(rows: ResultRows) -> Section:
    splits = rows.part("splits")
    rates = [rate for rate in SPLIT_RATES if any(rate in split["rates"] for split in splits)]
    columns = [Column(f"{SPLIT_RATES[rate]}{part}", "rate") for rate in rates for part in ("", " SD")]

    def cells(spread: Fields | None) -> list[Cell]:
        if not spread:
            return [None, None]
        scant = few(spread.get("fewest_errors"))
        return [Bracketed(spread["mean"], (spread["min"], spread["max"]), note=scant), spread["sd"]]

    lines = [(split, [cell for rate in rates for cell in cells(split["rates"].get(rate))]) for split in splits]
    caption = (
        f"The mean over {counted(splits[0]['splits'] if splits else 0, 'random split')} of the subjects, with the "
        "least and the greatest in brackets. Splits share subjects, so the SD does not give a standard error. "
        "Each assigns all roles anew, so its gallery and training set can differ in size from those above."
    )
    return Section("Repeated splits", [rows.table("splits", "Rates over repeated splits", columns, lines, caption)])
