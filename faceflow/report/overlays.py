"""Which result rows a figure shows, which of them share a panel, and how each is marked.

An entry is any object of a summary with a row's keys, such as a curve or a breakdown.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from faceflow.report import names
from faceflow.report.figures import Series
from faceflow.report.rows import Fields, ResultRows, grouped, in_order
from faceflow.report.wording import joined, listed

Overlays = dict[str, list[tuple[Fields, Series]]]
"""By each panel's title, its entries. Each has a series without points, which says how it is marked."""
_FEW = 4  # recognizers, whose committees still fit in one panel
_BLANK = Series((), ())


def main_eyes(rows: ResultRows, entries: Iterable[Fields]) -> list[Fields]:
    """Those with the eyes of the finding. A recognizer that lacks these has its first."""
    entries = list(entries)
    sources = grouped((one["recognizer"], one.get("eyes")) for one in entries)
    chosen = {name: rows.main_eyes if rows.main_eyes in own else own[0] for name, own in sources.items()}
    return [one for one in entries if one.get("eyes") == chosen[one["recognizer"]]]


def main_committees(rows: ResultRows, entries: Iterable[Fields]) -> list[Fields]:
    """The single alignment and the committee of the finding. A recognizer that lacks this has its first other."""
    entries = list(entries)
    others = grouped((one["recognizer"], one["committee"]) for one in entries if _committee(one) != "single")
    chosen = {name: main if (main := rows.committee_of(name)) in own else own[0] for name, own in others.items()}
    return [one for one in entries if _committee(one) in ("single", chosen.get(one["recognizer"]))]


def main_region(rows: ResultRows, entries: Iterable[Fields]) -> list[Fields]:
    """Those of the largest region, where several recognizers are compared on several regions."""
    return [
        one
        for one in entries
        if "case" not in one or not rows.recognizers[1:] or one["case"] == rows.main_region["case"]
    ]


def recognizers_together(rows: ResultRows, entries: Sequence[Fields]) -> Overlays:
    """A panel for each source of eyes or region, in which recognizers have their colours.

    A lone recognizer has nothing to be set against, so its committees or regions take the colours.
    """
    if len(rows.recognizers) == 1:
        return recognizers_apart(rows, entries)
    committees = in_order(map(_committee, entries))
    in_legend = len(committees) > 1 and len(rows.recognizers) <= _FEW

    def placed(entry: Fields) -> tuple[str, tuple[Fields, Series]]:
        name, committee = entry["recognizer"], names.committee(_committee(entry))
        mark = replace(_BLANK, label=name, colour=rows.colour(name), dash=rows.colour(name))
        if "case" in entry:
            return f"Region: {rows.regions[entry['case']]['label']}", (entry, mark)
        words = [f"With {rows.eyes_in_words(entry['eyes'])}"] * ("eyes" in rows.factors)
        if in_legend:
            mark = replace(mark, label=f"{name}, {committee}", dash=int(entry["committee"] == "single"))
        elif rows.committees != ["single"]:
            words.append(committee)
        return ", ".join(words), (entry, mark)

    return grouped(map(placed, entries))


def recognizers_apart(rows: ResultRows, entries: Sequence[Fields]) -> Overlays:
    """A panel for each recognizer and source of eyes, with its committees or regions."""
    return grouped((rows.title(one), (one, rows.styled(_BLANK, one))) for one in entries)


def sources_together(rows: ResultRows, entries: Sequence[Fields]) -> Overlays:
    """A panel for each recognizer, with its sources of eyes."""
    return grouped((one["recognizer"], (one, rows.styled(_BLANK, one, by_eyes=True))) for one in entries)


def scope(rows: ResultRows, shown: Sequence[Fields], entries: Sequence[Fields]) -> str:
    """For a caption: what the committees are, and which recognizers and which of the `entries` are not shown."""

    def lacking(factor: str) -> list[str]:
        own = {one.get(factor) for one in shown}
        return in_order(one[factor] for one in entries if factor in one and one[factor] not in own)

    omitted = [*map(rows.eyes_in_words, lacking("eyes"))]
    omitted += [f"the {names.committee(one)}" for one in lacking("committee")]
    omitted += ["the other regions"] * bool(lacking("case"))
    return joined(
        names.committees_explained(map(_committee, shown)),
        unplotted(rows, shown),
        f"The tables also have {listed(omitted)}." * bool(omitted),
    )


def unplotted(rows: ResultRows, shown: Iterable[Fields]) -> str:
    own = {one["recognizer"] for one in shown}
    missing = [name for name in rows.recognizers if name not in own]
    return f"There is nothing to plot for {listed(missing)}." * bool(missing)


def _committee(entry: Fields) -> str:
    return str(entry.get("committee", "single"))
