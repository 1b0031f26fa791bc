"""Error against discard: whether a quality score picks out the pairs that fail."""

from collections.abc import Iterator
from dataclasses import replace

from faceflow.metrics.discard import LIMIT
from faceflow.report import names
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.parts import Section
from faceflow.report.rows import Fields, ResultRows, grouped, in_order
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import counted, joined, listed, percent
from faceflow.results.discard import CONFIDENCE, SHOWN
from faceflow.results.support import ENOUGH_ERRORS

_TITLE = "Error against discard"
_LIMIT = f"{100 * LIMIT:g}\N{NO-BREAK SPACE}%"
_METHOD = (
    "Would refusing poor images prevent errors? Same-person pairs are discarded from the lowest quality up, while the "
    "threshold stays as it is. A pair has the quality of its worse image, and pairs of equal quality go together."
)


def section(rows: ResultRows) -> Section:
    """The table has every result row. The words and the figure keep to one committee of each recognizer."""
    entries = rows.part("discard")
    if not entries:
        return Section(_TITLE, [])
    setups = grouped(((one["quality"], _title(rows, one)), one) for one in entries)
    main = [min(own, key=lambda one: one["committee"] != "single") for own in setups.values()]
    verdicts = [_verdict(rows, own) for own in grouped((one["quality"], one) for one in main).values()]
    return Section(_TITLE, [_METHOD, *verdicts, _figure(rows, main), _table(rows, entries)])


def _name(entry: Fields) -> str:
    return str(entry["quality"]) + " (lower is better)" * bool(entry["lower_is_better"])


def _pictures(entry: Fields) -> str:
    return "poor captures pooled" if entry["pooled"] > 1 else str(entry.get("condition") or "")


def _title(rows: ResultRows, entry: Fields) -> str:
    return ", ".join(filter(None, (rows.title(entry), _pictures(entry))))


def _at_limit(entry: Fields) -> int:
    """The last step that discards no more."""
    return sum(share <= LIMIT for share in entry["discarded"]) - 1


def _verdict(rows: ResultRows, entries: list[Fields]) -> str:
    """On one quality, with the figures of the row that has the most errors to show it."""
    most = max(entries, key=lambda one: one["errors"])
    name = "the locator's confidence" if most["quality"] == CONFIDENCE else f"the column {_name(most)}"
    where, at = _title(rows, most), _at_limit(most)
    if most["errors"] < ENOUGH_ERRORS:
        errors = counted(most["errors"], "false non-match", "false non-matches")
        verdict = f"With {'at most ' * (len(entries) > 1)}{errors}, there are too few to judge {name}."
    elif not at:
        verdict = f"For {where}, over {_LIMIT} of the pairs share the worst value of {name}, so none is discarded."
    else:
        low, high = most["saving_interval"]
        word = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
        verdict = (
            f"For {where}, discarding by {name} is {word} discarding at random. Without the worst "
            f"{percent(most['discarded'][at])} of the pairs, the FNMR goes from {percent(most['fnmr'][0])} to "
            f"{percent(most['fnmr'][at])}."
        )
        if high < 0 and most["quality"] != CONFIDENCE and not most["lower_is_better"]:
            verdict += f' If lower values are better, name it "-{most["quality"]}" in [statistics] quality.'
    side = f"Only the {most['sides'][0]} images have a value, so theirs counts." if len(most["sides"]) == 1 else ""
    unrated = max(one["unrated"] for one in entries)
    missing = f"A missing value leaves out {counted(unrated, 'pair')}." if unrated else ""
    return joined(verdict, side, missing)


def _steps(entry: Fields, mark: Series) -> Iterator[Series]:
    """Its curve, and those of random and of ideal discarding from the same start."""
    ends, start = [*entry["discarded"][1:], SHOWN], entry["fnmr"][0]
    x = [share for step in zip(entry["discarded"], ends, strict=True) for share in step]
    shares = [min(start, SHOWN) * at / 16 for at in range(17)]
    yield replace(mark, x=x, y=[rate for rate in entry["fnmr"] for _ in range(2)])
    yield Series([0, SHOWN], [start, start], "discarding at random", colour=None, dash=1)
    yield Series(shares, [(start - share) / (1 - share) for share in shares], "errors first", colour=None, dash=2)


def _figure(rows: ResultRows, entries: list[Fields]) -> Figure:
    x = Axis("Same-person pairs discarded", percent=True, limits=(0, SHOWN))
    y = Axis("False non-match rate", percent=True, limits=(0, None))

    def setting(entry: Fields) -> str:
        eyes = [rows.eyes_in_words(entry["eyes"])] * ("eyes" in rows.factors)
        return ", ".join(filter(None, [f"By {_name(entry)}", *eyes, _pictures(entry)]))

    def lines(entry: Fields) -> Iterator[Series]:
        return _steps(entry, Series((), (), entry["recognizer"], colour=rows.colour(entry["recognizer"])))

    panels = []
    for title, own in grouped((setting(one), one) for one in entries if one["errors"]).items():
        series = [line for one in own for line in lines(one)]
        panels.append(Panel(x, y, sorted(series, key=lambda line: line.colour is not None), title, x_rules=[LIMIT]))
    flawless = in_order(_title(rows, one) for one in entries if not one["errors"])
    committees = in_order(names.committee(one["committee"]) for one in entries)
    caption = joined(
        "The false non-match rate among the pairs that are left, as those of the lowest quality are discarded",
        "(ISO/IEC 29794-1). A useful measure of quality falls below the dashed line, towards the dotted one.",
        f"There is no error to discard for {'; '.join(flawless)}." * bool(flawless),
        f"This is with the {listed(committees)}; the table has the other committees." * (len(rows.committees) > 1),
    )
    return Figure("discard", _TITLE, panels, caption)


def _table(rows: ResultRows, entries: list[Fields]) -> Table:
    def cells(entry: Fields) -> list[Cell]:
        at, interval = _at_limit(entry), entry["saving_interval"]
        is_clear = entry["errors"] >= ENOUGH_ERRORS and not interval[0] <= 0 <= interval[1]
        return [
            _name(entry),
            *(entry["pairs"], entry["failed"] + entry["unrated"], entry["errors"]),
            *(entry["fnmr"][at], entry["worst_kept"][at]),
            *(Bracketed(entry["area"], entry["area_interval"]), entry["random_area"], entry["ideal_area"]),
            Bracketed(entry["saving"], interval, is_clear),
        ]

    columns = [
        Column("Quality"),
        *(Column(name, "count") for name in ("Pairs", "Left out", "Errors")),
        *(Column("FNMR after", "rate"), Column("Worst kept", "number")),
        *(Column(name, "rate") for name in ("Partial area", "Random", "Ideal", "Saving")),
    ]
    caption = (
        f"Up to {_LIMIT} of the same-person pairs are discarded, from the lowest quality up. \u201cFNMR after\u201d is "
        "the false non-match rate of the rest, and \u201cWorst kept\u201d their lowest quality. The partial area lies "
        "under the curve up to there, and less is better. Beside it are the areas for discarding at random and "
        "for discarding the errors first. The saving is the share of the random area that is avoided, in bold where "
        "it is more than chance. Pairs without a score or a quality are left out. " + rows.brackets
    )
    pooled = {"condition": "pooled", "located": "pooled"}
    return rows.table(
        "discard", _TITLE, columns, [(pooled | dict(one), cells(one)) for one in entries], caption, more_keys=1
    )
