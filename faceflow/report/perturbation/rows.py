"""A summary's result rows: how to find them, name them and colour them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from faceflow.report import wording
from faceflow.report.figures import Series
from faceflow.report.parts import Summary
from faceflow.report.tables import Bracketed, Cell, Column, Table

Row = Mapping[str, Any]
Key = tuple[str, str, str]

FACTORS = ("recognizer", "eyes", "committee")
STYLES = {"single": (1, 1), "nearest": (0, 0), "vote": (2, 2), "knn": (3, 3), "weighted": (6, 4)}
"""Each committee's colour and dash."""
LONG_TABLE = 16
"""A table with more rows starts folded."""


def key_of(row: Row) -> Key:
    return row["recognizer"], row["eyes"], row["committee"]


def estimate(row: Row | None, rate: str) -> Bracketed:
    return Bracketed(row.get(rate), row.get(f"{rate}_interval")) if row else Bracketed(None)


def in_order(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def eyes_in_words(label: str) -> str:
    """A result's `eyes` names the gallery's source too where a run compares several."""
    probes, _, gallery = label.partition(", gallery ")
    return f"{probes} eyes" + (f" (gallery: {gallery})" if gallery else "")


def power(target: float) -> str:
    """0.001 as "1e-3", as gates name it."""
    return f"1e{round(math.log10(target))}"


def basis(text: str) -> str:
    """How a threshold was set, in words."""
    return f"FMR {power(float(text[4:]))}" if text.startswith("FMR ") else text


class Rows:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.all: list[Row] = summary["results"]
        self.by_key = {key_of(row): row for row in self.all}
        self.recognizers, self.eyes, self.committees = (in_order(row[name] for row in self.all) for name in FACTORS)
        self.setups = {key[:2]: row for key, row in self.by_key.items()}
        """For each recognizer and eye source, one of its rows. All its committees have the same failures."""
        self.has_eyes = any(row.get("faces") is not None for row in self.all)
        self.factors = [name for name in FACTORS if self.has_eyes or name == "recognizer" or self._varies(name)]
        self.confidence = f"{100 * summary.get('confidence', 0.95):g}\N{NO-BREAK SPACE}%"
        perturbing = [name for name in self.committees if name != "single"]
        self.committee = "nearest" if "nearest" in perturbing else next(iter(perturbing), "single")
        """The one that the finding is about. It is fixed beforehand, never picked for its result."""
        self.main_committees = [name for name in self.committees if name in ("single", self.committee)]
        self.main_eyes = min(self.eyes, key=lambda name: name.partition(", gallery ")[0] == "marked", default="")
        self._differences = {(key_of(d["first"]), key_of(d["second"])): d for d in self.part("differences")}

    def _varies(self, factor: str) -> bool:
        return len({row[factor] for row in self.all}) > 1

    def part(self, name: str) -> list[Row]:
        return self.summary.get(name) or []

    def difference(self, first: Key, second: Key) -> Row | None:
        """The rates of `second` minus those of `first`."""
        if (first, second) in self._differences or (second, first) not in self._differences:
            return self._differences.get((first, second))
        stored = self._differences[second, first]
        changes = {rate: _reversed(stored[rate]) for rate in ("rank1", "eer")}
        return changes | {"fnmr": [_reversed(change) for change in stored["fnmr"]]}

    def title(self, recognizer: str, eyes: str) -> str:
        return f"{recognizer}, {eyes_in_words(eyes)}" if "eyes" in self.factors else recognizer

    def label(self, row: Row) -> str:
        """The row's eyes and committee, as far as they vary."""
        eyes = [eyes_in_words(row["eyes"])] if len(self.eyes) > 1 else []
        return ", ".join([*eyes, row["committee"]]) if "committee" in self.factors else ", ".join(eyes)

    def by_committee(self, series: Series, row: Row) -> Series:
        """For a panel that holds one source of eyes."""
        colour, dash = self._style(row)
        return replace(series, label=row["committee"] if "committee" in self.factors else "", colour=colour, dash=dash)

    def by_eyes_and_committee(self, series: Series, row: Row) -> Series:
        return replace(series, label=self.label(row), colour=self._style(row)[0], dash=self.eyes.index(row["eyes"]))

    def _style(self, row: Row) -> tuple[int, int]:
        return STYLES.get(row["committee"], (5, 0)) if len(self.committees) > 1 else (0, 0)

    def table(
        self,
        name: str,
        title: str,
        columns: Sequence[Column],
        lines: Iterable[tuple[Row, Sequence[Cell]]],
        caption: str,
        *,
        committees: bool = True,
        more_keys: int = 0,
        folded: bool = False,
    ) -> Table:
        """A table whose lines start with their result row's names."""
        factors = [factor for factor in self.factors if committees or factor != "committee"]
        cells = [[*(row[factor] for factor in factors), *values] for row, values in lines]
        columns = [*(Column(factor.capitalize()) for factor in factors), *columns]
        return Table(name, title, columns, cells, caption, len(factors) + more_keys, folded or len(cells) > LONG_TABLE)

    @property
    def brackets(self) -> str:
        return f"Brackets hold {self.confidence} intervals from resampling subjects."


def is_significant(change: Row) -> bool:
    """The interval must agree with the test, since it also allows for a kind of subject that the sample missed."""
    interval = change["interval"]
    return change["p_value"] < wording.SIGNIFICANCE and not (interval and interval[0] <= 0 <= interval[1])


def _reversed(change: Row | None) -> Row | None:
    if change is None:
        return None
    interval = change["interval"] and [-change["interval"][1], -change["interval"][0]]
    counts = {"gained": change["lost"], "lost": change["gained"]} if "gained" in change else {}
    return {**change, **counts, "difference": -change["difference"], "interval": interval}
