"""A summary's result rows: how to find them, name them and colour them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

from faceflow.report import names, wording
from faceflow.report.figures import Series
from faceflow.report.parts import Summary
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.results.rates import FACTORS, FMR_TARGETS, ROW_FACTORS, UNDER_ERROR, rows_of
from faceflow.results.score_scale import ScoreScale
from faceflow.results.support import ENOUGH_ERRORS, few

Fields = Mapping[str, Any]  # one object of a summary, such as a result row or a curve
RowName = tuple[str, ...]  # a result row's value of each factor
K = TypeVar("K")
V = TypeVar("V")

LONG_TABLE = 16
"""A table with more rows starts folded."""
THRESHOLD = (Column("Scale"), Column("Threshold", "score"))
_WITHOUT_EYES = {"aligned": "aligned crops", "given": "given embeddings"}
_FEW = (
    f"A note in italics gives the number of errors behind a rate, where there are fewer than {ENOUGH_ERRORS}. "
    "Other subjects may give a very different rate."
)


def key_of(row: Fields) -> RowName:
    return tuple(str(row[factor]) for factor in ROW_FACTORS if factor in row)


def is_lopsided(row: Fields) -> bool:
    """With over ten impostor pairs for each genuine one, rejecting everyone is accurate, so accuracy says little."""
    return bool(row.get("impostors", 0) > 10 * row.get("genuine", 0))


def bracketed(row: Fields | None, rate: str, strong: bool = False) -> Bracketed:
    return Bracketed(row.get(rate), row.get(f"{rate}_interval"), strong) if row else Bracketed(None)


def noted(point: Fields | None, rate: str, errors: str = "false_matches") -> Bracketed:
    """With a word where the rate, or the threshold that it is read at, rests on few `errors`."""
    noun = "false alarm" if errors == "false_alarms" else "false match"
    return replace(bracketed(point, rate), note=few(point.get(errors), noun) if point else "")


def change_cells(change: Fields | None, key: str, note: str = "") -> list[Cell]:
    """A paired difference, in bold where it is significant, and its p-value."""
    if not change:
        return [None, None]
    return [Bracketed(change[key], change["interval"], is_significant(change), note), change["p_value"]]


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, both in the order in which they come."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def in_order(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def power(target: float) -> str:
    """0.001 as "1e-3", as gates name it."""
    return f"1e{round(math.log10(target))}"


def basis(text: str) -> str:
    """How a threshold was set, in words."""
    words = {f"FMR {target:g}": f"FMR {power(target)}" for target in FMR_TARGETS}
    return (words | {"clean pictures": "set on the clean pictures"}).get(text, text)


class ResultRows:
    def __init__(self, summary: Summary, unnamed: str = "") -> None:
        """`unnamed` is a factor that means nothing in this study, and so stays out of tables and legends."""
        self.summary, self.all = summary, rows_of(summary)
        self.by_key: dict[RowName, Fields] = {key_of(row): row for row in self.all}
        values = {name: in_order(row[name] for row in self.all if name in row) for name in ROW_FACTORS}
        self.recognizers, self.eyes, self.committees = (values[name] for name in FACTORS)
        self.regions = {
            one["case"]: {**one, "key": one["label"], "label": names.region(one["case"], one["groups"])}
            for one in self.part("regions")
        }
        self._sources = {key: words for key, words in names.SOURCES.items() if words not in self.eyes}
        self._committees = {key: names.committee(key) for key in self.committees}
        # The first release has only the labels.
        self._conditions = {eyes: eyes.partition(", gallery ")[::2] for eyes in self.eyes} | {
            one["label"]: (one["probe_source"], one["gallery_source"]) for one in self.part("conditions")
        }
        self._has_galleries = any(self.probe_source(eyes) != eyes for eyes in self.eyes)
        self.marks = next((eyes for eyes, own in self._conditions.items() if own == ("marked", "marked")), "marked")
        """The eyes against which the others' losses are measured."""
        self.setups = {key[:2]: row for key, row in self.by_key.items()}
        """For each recognizer and eye source, one of its rows. All its committees have the same failures."""
        self.has_eyes = self.eyes != ["given"] and any(row.get("faces") is not None for row in self.all)
        always = ("recognizer", "case", *FACTORS * self.has_eyes)
        self.factors = [name for name, own in values.items() if name != unnamed and len(own) > (name not in always)]
        self.tests = next((name for name in ("pairs", "images") if any(name in row for row in self.all)), "probes")
        """What a row counts, and the key of that count."""
        self.item = "template" if summary.get("templates") else "image"
        """What is enrolled and compared."""
        level = summary.get("confidence") or summary.get("settings", {}).get("statistics", {}).get("confidence", 0.95)
        self.confidence = f"{100 * level:g}\N{NO-BREAK SPACE}%"
        self.intervals = f"{self.confidence} intervals from resampling subjects"
        self.brackets = f"Brackets hold {self.intervals}."
        self.committee = _leading(self.committees)
        self.main_committees = [name for name in self.committees if name in ("single", self.committee)]
        self.working = [row for row in self.all if self.works(row)]
        usable = in_order(row["eyes"] for row in self.working if "eyes" in row) or self.eyes
        self.main_eyes = min(usable, key=lambda name: self.probe_source(name) == "marked", default="")
        """Where recognizers are compared: the first source that is not the marks, unless it always fails."""
        self._differences = {(key_of(d["first"]), key_of(d["second"])): d for d in self.part("differences")}

    def part(self, name: str) -> list[Fields]:
        return self.summary.get(name) or []

    @property
    def choices(self) -> list[Fields]:
        """The recognizers' settings."""
        return [*self.summary.get("settings", {}).get("recognizers", ())]

    def works(self, row: Fields) -> bool:
        """Whether any of its tests gave a score."""
        return self.tests not in row or row["failed"] < row[self.tests]

    def committee_of(self, recognizer: str) -> str:
        """The one that stands for its perturbation, or "single"."""
        return _leading([row["committee"] for row in self.all if row["recognizer"] == recognizer])

    @property
    def main_region(self) -> Fields:
        """The largest, on which recognizers are compared."""
        return max(self.regions.values(), key=lambda one: (len(one["groups"]), one["width"] * one["height"]))

    def colour(self, recognizer: str) -> int:
        """For `Series.colour`. A recognizer keeps it throughout a report."""
        return self.recognizers.index(recognizer)

    def spare_colour(self, place: int) -> int:
        """For what is not a recognizer, so that it cannot be taken for one."""
        return len(self.recognizers) + place

    def eyes_colour(self, eyes: str) -> int:
        return self.spare_colour(len(self.main_committees) + self.eyes.index(eyes))

    def scale(self, row: Fields) -> ScoreScale:
        return ScoreScale.of(self.summary, row["recognizer"])

    def threshold(self, row: Fields, distance: float | None) -> list[Cell]:
        """For the columns of `THRESHOLD`."""
        return [self.scale(row).name, self.scale(row).own(distance)]

    @property
    def acceptance(self) -> str:
        """Which side of a threshold is a match."""
        scales = dict.fromkeys(map(self.scale, self.all))
        sides = (f"a {one.name} at or {'below' if one.is_distance else 'above'} the threshold" for one in scales)
        return f"{' or '.join(sides).capitalize()} is accepted."

    @property
    def pooling(self) -> str:
        if not (pooled := self.summary.get("templates")):
            return ""
        images, templates = (wording.counted(pooled[f"{noun}s"], noun) for noun in ("image", "template"))
        return f"{images} were pooled into {templates}, and the results count templates."

    def by_recognizer(self, part: str) -> dict[str, list[Fields]]:
        return grouped((entry["recognizer"], entry) for entry in self.part(part))

    def difference(self, first: RowName, second: RowName) -> Fields | None:
        """The rates of `second` minus those of `first`."""
        if (first, second) in self._differences or (second, first) not in self._differences:
            return self._differences.get((first, second))
        stored = self._differences[second, first]
        changes = {rate: _reversed(stored.get(rate)) for rate in ("rank1", "eer", "accuracy", "frr", UNDER_ERROR)}
        return changes | {"fnmr": [_reversed(change) for change in stored["fnmr"]]}

    def is_main(self, row: Fields) -> bool:
        """Whether the finding speaks of the row's committee. A region's row has none."""
        return not self.committees or row["committee"] in self.main_committees

    def probe_source(self, eyes: str) -> str:
        return self._conditions.get(eyes, (eyes,))[0]

    @property
    def keyed(self) -> "ResultRows":
        """The same rows, named by the experiment's keys. A CSV has these names where people read words."""
        twin = copy(self)
        twin._sources, twin._committees = {}, {}
        return twin

    def source_in_words(self, source: str) -> str:
        return self._sources.get(source, source)

    def eyes_in_words(self, eyes: str) -> str:
        """With the gallery's source too, where a run compares several."""
        source, gallery = self._conditions.get(eyes, (eyes, ""))
        words = _WITHOUT_EYES.get(source, f"{self.source_in_words(source)} eyes")
        return words + f" (gallery: {self.source_in_words(gallery)})" * bool(gallery and self._has_galleries)

    def committee_in_words(self, committee: str) -> str:
        return self._committees.get(committee, committee)

    def column(self, factor: str, header: str = "") -> Column:
        """For a factor's keys, which it shows in words."""
        words = {
            "eyes": {eyes: re.sub(r" eyes(?=$| \(gallery)", "", self.eyes_in_words(eyes)) for eyes in self.eyes},
            "committee": self._committees,
            "case": {region["key"]: region["label"] for region in self.regions.values()},
        }
        return Column(header or ("Region" if factor == "case" else factor.capitalize()), words=words.get(factor, {}))

    def title(self, row: Fields) -> str:
        return str(row["recognizer"]) + (f", {self.eyes_in_words(row['eyes'])}" if "eyes" in self.factors else "")

    def title_column(self) -> Column:
        return Column("Recognizer", words={self.keyed.title(row): self.title(row) for row in self.all})

    def system(self, row: Fields) -> str:
        """A result row for a sentence, with only what tells it from the others."""
        if "case" in row:
            return f"{row['recognizer']} on {self.regions[row['case']]['label']}"
        words = [self.eyes_in_words(row["eyes"])] * (len(self.eyes) > 1)
        words += [self.committee_in_words(row["committee"])] * (len(self.committees) > 1)
        return str(row["recognizer"]) + f" ({', '.join(words)})" * bool(words)

    def styled(self, series: Series, row: Fields, *, by_eyes: bool = False) -> Series:
        """For one recognizer's panel: by the row's region or committee, or `by_eyes` if the panel has all sources."""
        if self.regions:
            place, label = list(self.regions).index(row["case"]), self.regions[row["case"]]["label"]
            return replace(series, label=label, colour=self.spare_colour(place), dash=place)
        place = sorted(self.committees, key=lambda one: (one != self.committee, one != "single")).index(
            row["committee"]
        )
        words = [self.committee_in_words(row["committee"])] * (self.committees != ["single"])
        colour = self.spare_colour(place) if words else self.colour(row["recognizer"])
        if by_eyes and len(self.eyes) > 1:
            words, colour = [self.eyes_in_words(row["eyes"]), *words], self.eyes_colour(row["eyes"])
        return replace(series, label=", ".join(words), colour=colour, dash=place)

    def table(
        self,
        name: str,
        title: str,
        columns: Sequence[Column],
        lines: Iterable[tuple[Fields, Sequence[Cell]]],
        caption: str,
        *,
        committees: bool = True,
        more_keys: int = 0,
        folded: bool | None = None,
    ) -> Table:
        """A table whose lines start with their result row's names. Unless told, it is folded if it is long."""
        factors = [factor for factor in self.factors if committees or factor != "committee"]
        cells = [[*(self._name(row, factor) for factor in factors), *values] for row, values in lines]
        columns = [*map(self.column, factors), *columns]
        folded = len(cells) > LONG_TABLE if folded is None else folded
        if any(isinstance(cell, Bracketed) and cell.note for line in cells for cell in line):
            caption = wording.joined(caption, _FEW)
        return Table(name, title, columns, cells, caption, len(factors) + more_keys, folded)

    def _name(self, row: Fields, factor: str) -> str:
        return str(self.regions[row[factor]]["key"] if factor == "case" else row[factor])


def _leading(committees: Sequence[str]) -> str:
    """The committee that a finding is about. It is fixed beforehand, never picked for its result."""
    perturbing = [name for name in committees if name != "single"]
    return next((name for name in ("nearest", "soft", *perturbing) if name in perturbing), "single")


def is_significant(change: Fields) -> bool:
    """The interval must agree with the test, since it also allows for a kind of subject that the sample missed."""
    interval = change["interval"]
    return change["p_value"] < wording.SIGNIFICANCE and not (interval and interval[0] <= 0 <= interval[1])


def evidence(change: Fields) -> str:
    """The p-value for a sentence, and the interval's word where that overrules it."""
    overruled = change["p_value"] < wording.SIGNIFICANCE and not is_significant(change)
    return wording.p_value(change["p_value"]) + ", but the interval over subjects includes 0" * overruled


def _reversed(change: Fields | None) -> Fields | None:
    if change is None:
        return None
    interval = change["interval"] and [-change["interval"][1], -change["interval"][0]]
    counts = {"gained": change["lost"], "lost": change["gained"]} if "gained" in change else {}
    return {**change, **counts, "difference": -change["difference"], "interval": interval}
