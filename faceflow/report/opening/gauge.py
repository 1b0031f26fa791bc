"""The rate that a finding goes by, and how two result rows differ in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from faceflow.report.rows import Fields, ResultRows, bracketed, evidence, is_significant, key_of, power
from faceflow.report.tables import Bracketed
from faceflow.report.wording import percent, signed_points
from faceflow.results.rates import UNDER_ERROR, worsening

_NAMES = {
    "rank1": "rank 1",
    UNDER_ERROR: "rank 1 under forced eye errors",
    "accuracy": "accuracy",
    "eer": "the equal error rate",
    "frr": "the false rejection rate",
}


class Move(NamedTuple):
    """A rate from one result row to another. `change` is its paired difference, where the run has one."""

    gauge: "Gauge"
    before: float
    after: float
    change: Fields | None

    @property
    def gain(self) -> float:
        return self.gauge.merit(self.after) - self.gauge.merit(self.before)

    @property
    def verdict(self) -> int:
        """1 where it is clearly better, -1 where it is clearly worse, else 0."""
        return (self.gain > 0) - (self.gain < 0) if self.change and is_significant(self.change) else 0

    @property
    def size(self) -> str:
        """Such as " (+8.5 points, paired 95 % interval +2.9 to +14.0)"."""
        if not self.change or not self.change["interval"]:
            return ""
        (low, high), confidence = self.change["interval"], self.gauge.rows.confidence
        interval = f"paired {confidence} interval {signed_points(low)} to {signed_points(high)}"
        doubt = f", but {evidence(self.change)}" * (not self.verdict and not low <= 0 <= high)
        return f" ({signed_points(self.after - self.before)} points, {interval}{doubt})"

    def told(self, sized: bool = True) -> str:
        """Such as "raises rank 1 from 74.0 % to 87.5 %". It "raises" or "lowers" only by more than chance."""
        name = self.gauge.name
        if self.before == self.after:
            return f"leaves {name} at {percent(self.after)}"
        verb = "moves" if not self.verdict else "raises" if self.after > self.before else "lowers"
        doubt = ", which could be chance" * (not self.verdict and self.change is not None)
        return f"{verb} {name} from {percent(self.before)} to {percent(self.after)}{self.size * sized}{doubt}"


@dataclass(frozen=True)
class Gauge:
    """With `fmr`, the rate is the share of genuine pairs that are accepted there."""

    rows: ResultRows
    rate: str
    fmr: float | None = None
    scope: str = ""  # follows its name, as in " over 9 poor captures"

    @property
    def name(self) -> str:
        return (f"the true accept rate at FMR {power(self.fmr)}" if self.fmr else _NAMES[self.rate]) + self.scope

    def merit(self, value: float) -> float:
        """Higher is better."""
        return value if self.fmr else -worsening(self.rate, value)

    def value(self, row: Fields) -> Bracketed:
        if not self.fmr:
            return bracketed(row if self.rate in row else row.get("deployed"), self.rate)
        point = self._at_fmr(row["fnmr_at_fmr"])
        if not point or point["fnmr"] is None:
            return Bracketed(None)
        return Bracketed(1 - point["fnmr"], [1 - end for end in reversed(point["fnmr_interval"])])

    def ranked(self, rows: Iterable[Fields]) -> list[Fields]:
        """From the best, without those that have no rate. The equal error rate breaks ties."""
        measured = (row for row in rows if self.value(row).value is not None)
        return sorted(measured, key=lambda row: (-self.merit(self.value(row).value or 0), row.get("eer") or 0))

    def move(self, first: Fields | None, second: Fields | None) -> Move | None:
        if not first or not second:
            return None
        before, after = self.value(first).value, self.value(second).value
        if before is None or after is None:
            return None
        changes = self.rows.difference(key_of(first), key_of(second)) or {}
        if not self.fmr:
            return Move(self, before, after, changes.get(self.rate))
        change = self._at_fmr(changes.get("fnmr", ()))
        return Move(self, before, after, change and {**change, "interval": [-end for end in change["interval"][::-1]]})

    def _at_fmr(self, points: Iterable[Fields]) -> Fields | None:
        return next((point for point in points if point["target"] == self.fmr), None)

    def plain(self, recognizer: str, eyes: str) -> Fields | None:
        """Its unperturbed row, or else the one that stands in for it. The choice never depends on the results."""
        own = [row for row in self.rows.all if (row["recognizer"], row["eyes"]) == (recognizer, eyes)]
        order = ("single", self.rows.committee_of(recognizer))
        return min(own, key=lambda row: [row["committee"] != name for name in order], default=None)

    def contestants(self) -> list[Fields]:
        """A plain row for each of the experiment's own recognizers that works, from the best."""
        added = {one["added"] for one in self.rows.part("recommendations")}
        return self.field((name, self.rows.main_eyes) for name in self.rows.recognizers if name not in added)

    def field(self, setups: Iterable[tuple[str, str]]) -> list[Fields]:
        """The plain rows of these recognizers and eyes, from the best. Nothing ties with a row that always fails."""
        return self.ranked(row for setup in setups if (row := self.plain(*setup)) and self.rows.works(row))
