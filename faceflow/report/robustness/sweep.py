"""A robustness run's rows and breaking points, by system: a recognizer with one source of eyes and one committee."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from faceflow.experiment.axes import AXES, CLEAN, DEGRADED, condition_name
from faceflow.report import wording
from faceflow.report.figures import Series
from faceflow.report.parts import Summary
from faceflow.report.perturbation.unperturbed import without_idle_committees
from faceflow.report.rows import Fields, ResultRows, RowName, bracketed, grouped, in_order, is_significant
from faceflow.report.tables import Bracketed, Column
from faceflow.results.rates import FACTORS, rows_of, worsening

MOST_SHOWN = 4  # systems, unless there are more recognizers
_RATES = {"rank1": "rank 1", "frr": "FRR"}
_TITLES = {
    "sidelight": "Side light",
    "contrast": "Low contrast",
    "colour": "Faded colour",
    "motion": "Motion blur",
    "resolution": "Low resolution",
    "jpeg": "Compression",
    "points": "Misplaced points",
}


@dataclass(frozen=True)
class Stretch:
    """The levels of an axis on one side of its harmless one, or all those of an axis whose levels are names."""

    axis: str
    title: str
    unit: str
    levels: list[Any]  # from mild to harsh
    harmless: float | None = None
    direction: int = 0

    @property
    def measure(self) -> str:
        """The unit where no number goes before it."""
        return f"share {self.unit}" if self.unit.startswith("of ") else self.unit

    @property
    def label(self) -> str:
        return self.title + f" ({self.measure})" * bool(self.unit)

    @property
    def conditions(self) -> list[str]:
        return [condition_name(self.axis, level) for level in self.levels]

    @property
    def by_ratio(self) -> bool:
        return self.axis in AXES and AXES[self.axis].by_ratio and min(self.levels) > 0

    def past(self, point: Fields) -> float:
        """The first of the axis's own levels past a breaking point. Those that only the search tried have no rows."""
        return float(next(level for level in self.levels if (level - point["broken"]) * self.direction >= 0))

    def at(self, level: float, rounded: bool = False) -> str:
        """Such as "14 pixels between the eyes"."""
        number = wording.level(level) if rounded else wording.number(level)
        is_one = self.axis in AXES and number.lstrip(wording.MINUS) == "1"
        unit = re.sub(r"s\b", "", self.unit, count=1) if is_one else self.unit
        return wording.joined(unit, number) if self.axis == "jpeg" else wording.joined(number, unit)


def _sides(axis: Fields) -> list[Stretch]:
    name, harmless = axis["name"], axis["harmless"]
    title = _TITLES.get(name, name.capitalize() if name in AXES else name)
    if harmless is None:
        return [Stretch(name, title, axis["unit"], axis["levels"])]
    levels = sorted(axis["levels"], key=lambda level: abs(level - harmless))
    ladders = {sign: own for sign in (-1, 1) if (own := [one for one in levels if (one - harmless) * sign > 0])}
    titles = {-1: f"{title} below {harmless:g}", 1: f"{title} above {harmless:g}"} if len(ladders) > 1 else {}
    titles = {-1: "Underexposure", 1: "Overexposure"} if name == "exposure" else titles
    return [Stretch(name, titles.get(sign, title), axis["unit"], own, harmless, sign) for sign, own in ladders.items()]


def system_of(row: Fields) -> RowName:
    return tuple(row[factor] for factor in FACTORS)


def clean_part(summary: Summary) -> dict[str, Any]:
    """The summary of an ordinary run on the clean probes, for the sections that all studies share."""

    def is_clean(entry: Any) -> bool:
        rows = [entry.get("first", entry), entry.get("second", entry)] if isinstance(entry, dict) else []
        return all(row.get("condition", CLEAN) == CLEAN == row.get("located", CLEAN) for row in rows)

    def plain(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        sides = {side: plain(entry[side]) for side in ("first", "second") if side in entry}
        return {key: value for key, value in entry.items() if key not in ("condition", "located")} | sides

    parts = {name: part for name, part in summary.items() if isinstance(part, list)}
    return {**summary, **{name: [plain(one) for one in part if is_clean(one)] for name, part in parts.items()}}


class Sweep:
    """Any object with a system's keys stands for it. Unless told which points are meant, a method takes the whole
    system's: those found in the degraded picture, where a locator ran."""

    def __init__(self, summary: Summary) -> None:
        summary = without_idle_committees(summary)
        self.summary, self.about = summary, summary["robustness"]
        is_single = all(row["committee"] == "single" for row in rows_of(summary))
        self.clean = ResultRows(clean_part(summary), unnamed="committee" * is_single)
        self.rate, self.tolerance = self.about["rate"], self.about["tolerance"]
        self.rate_name = _RATES[self.rate]
        self.rate_title = self.rate_name[0].upper() + self.rate_name[1:]
        self.allowed = f"{100 * self.tolerance:g} point" + "s" * (self.tolerance != 0.01)
        self.sides = [side for axis in self.about["axes"] for side in _sides(axis)]
        self.conditions = [one["name"] for one in self.about["conditions"]]
        self.named = {one["name"]: one["levels"] for one in self.about["conditions"] if one["axis"] is None}
        rows, points = rows_of(summary), self.about["breaking_points"]
        self._rows = {(system_of(row), row["condition"], row["located"]): row for row in rows}
        self._points = {(system_of(one), (one["axis"], one["direction"]), one["located"]): one for one in points}
        self._located = grouped((system, located) for system, _, located in [*self._rows, *self._points])

    @cached_property
    def shown(self) -> list[Fields]:
        """The systems on the card and in the plots: all, if they are few. The choice never depends on the results."""
        every: list[Fields] = [row for row in self.clean.all if self.value(row).value is not None] or [*self.clean.all]
        main = [row for row in every if row["eyes"] == self.clean.main_eyes] or every
        plainest = [
            min(own, key=lambda row: row["committee"] != "single")
            for own in grouped((row["recognizer"], row) for row in main).values()
        ]
        return next((own for own in (every, main) if len(own) <= MOST_SHOWN), plainest)

    @cached_property
    def _varying(self) -> list[str]:
        return [factor for factor in FACTORS if len({row[factor] for row in self.shown}) > 1]

    def name(self, system: Fields) -> str:
        """With only what tells it from the others that are shown."""
        return self._name(system, self.clean)

    def key(self, system: Fields) -> str:
        """Its name in a CSV. `column` shows it in words."""
        return self._name(system, self.clean.keyed)

    @property
    def column(self) -> Column:
        return Column("Recognizer", words={self.key(system): self.name(system) for system in self.shown})

    def _name(self, system: Fields, rows: ResultRows) -> str:
        spellings = {"eyes": rows.eyes_in_words, "committee": rows.committee_in_words}
        words = [spell(system[factor]) for factor, spell in spellings.items() if factor in self._varying]
        return str(system["recognizer"]) + f" ({', '.join(words)})" * bool(words)

    @property
    def scope(self) -> str:
        """What the shown systems have in common, and where any others are."""
        first, words = self.shown[0], []
        if "eyes" not in self._varying:
            words.append(self.clean.eyes_in_words(first["eyes"]))
        if "committee" not in self._varying and self.clean.committees != ["single"]:
            words.append(f"the {self.clean.committee_in_words(first['committee'])}")
        others = " The table of every result also has the other systems." * (len(self.shown) < len(self.clean.all))
        return (f"With {wording.listed(words)}." * bool(words) + others).strip()

    def styled(self, series: Series, system: Fields) -> Series:
        """The systems of one recognizer share its colour, in shades."""
        own = [one for one in self.shown if one["recognizer"] == system["recognizer"]]
        colour = self.clean.colour(system["recognizer"])
        return replace(series, label=self.name(system), colour=colour, shade=own.index(system))

    def relocates(self, system: Fields) -> bool:
        """Whether a locator sought its points again in the degraded pictures."""
        return DEGRADED in self._located[system_of(system)]

    def row(self, system: Fields, condition: str, located: str = "") -> Fields | None:
        return self._find(self._rows, system, condition, located)

    def breaking_point(self, system: Fields, side: Stretch, located: str = "") -> Fields | None:
        return self._find(self._points, system, (side.axis, side.direction), located)

    @staticmethod
    def _find(among: dict[Any, Any], system: Fields, what: object, located: str) -> Fields | None:
        found = (among.get((system_of(system), what, one)) for one in ([located] if located else [DEGRADED, CLEAN]))
        return next(filter(None, found), None)

    def value(self, row: Fields | None) -> Bracketed:
        """The run's rate."""
        return bracketed(row and (row if self.rate == "rank1" else row.get("deployed")), self.rate)

    def loss(self, row: Fields | None, against: str = "change") -> Bracketed:
        """How much worse the run's rate is than in the clean row. It is strong where that is more than chance."""
        if not (change := ((row or {}).get(against) or {}).get(self.rate)):
            return Bracketed(None)
        ends = sorted(worsening(self.rate, end) + 0.0 for end in change["interval"] or ())
        return Bracketed(worsening(self.rate, change["difference"]) + 0.0, ends or None, is_significant(change))

    def losses(self, system: Fields, conditions: list[str], located: str = "") -> dict[str, float]:
        """Of those that were measured."""
        found = {name: self.loss(self.row(system, name, located)).value for name in in_order(conditions)}
        return {name: loss for name, loss in found.items() if loss is not None}

    def is_broken(self, loss: float) -> bool:
        return bool(loss > self.tolerance + 1e-9)
