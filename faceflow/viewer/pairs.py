"""The pairs of a list: each one's score, and how it was judged."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from faceflow.arrays import Array
from faceflow.report.tables import Cell, Column, Link, Table
from faceflow.results.rates import label
from faceflow.results.result_set import Role, Row
from faceflow.results.score_scale import ScoreScale
from faceflow.viewer.listing import Facet, Listing
from faceflow.viewer.plates import Wanted
from faceflow.viewer.stored import StoredRun


class PairListing(Listing):
    noun, roles = "pair", ("gallery", "probe")

    def __init__(self, run: StoredRun, row: Row) -> None:
        super().__init__(run, row)
        self._images = {"gallery": run.read("pair_entry"), "probe": run.read("pair_probe")}
        self._same, self._distance = run.read("same").astype(bool), run.read("pair_distance", row)
        self._folds, self._fold = np.unique(run.read("fold"), return_inverse=True)
        self._measured = {label(own): own for own in run.summary["results"]}
        self._margin = self._distance - self._thresholds(row)[self._fold]  # accepted up to 0
        gallery, probe = (self.of_tests(role, run.read(f"{role}_failure", row)) for role in self.roles)
        self._codes = np.where(probe > 0, probe, gallery)

    def _thresholds(self, row: Row) -> Array:
        """For each fold: the one chosen on the other folds or, under poor captures, on the clean pictures."""
        if "clean_threshold" in self.run.arrays and np.isfinite(clean := self.run.read("clean_threshold", row)):
            return np.full(len(self._folds), clean)
        return np.array([-np.inf if own is None else own for own in self._measured[row.label]["thresholds"]])

    def of_tests(self, role: Role, of_images: Array) -> Array:
        return np.asarray(of_images[self._images[role]])

    @cached_property
    def outcomes(self) -> dict[str, Facet]:
        accepted, rejected = self._margin <= 0, self._margin > 0
        right = np.where(self._same, accepted, rejected)
        return {
            "missed": Facet("Wrong, or not compared", ~right),
            "accepted": Facet("Two people, accepted", ~self._same & accepted),
            "rejected": Facet("One person, rejected", self._same & rejected),
            "right": Facet("Right", right),
            **self.failures(self._codes),
        }

    @cached_property
    def orders(self) -> dict[str, Facet]:
        safety = np.nan_to_num(np.where(self._same, -self._margin, self._margin), nan=-np.finfo(float).tiny)
        return {
            "worst": Facet("Most wrong first", safety),
            "match": Facet("Closest first", self._distance),
            "mate": Facet("Furthest first", -self._distance),
            "name": self.by_name,
        }

    @property
    def tally(self) -> str:
        wrong, accepted, rejected = (int(self.outcomes[key].values.sum()) for key in ("missed", "accepted", "rejected"))
        basis = "on the clean pictures" if "clean_threshold" in self.run.arrays else "on the other folds"
        return (
            f"{wrong:,} of the {self.size:,} pairs went wrong: {accepted:,} of two people accepted, {rejected:,} of "
            f"one person rejected and {wrong - accepted - rejected:,} not compared. Thresholds were chosen {basis}."
        )

    def _name(self, role: Role, at: int) -> str:
        return str(self.run.names(role)[self._images[role][at]])

    def name(self, at: int) -> str:
        return f"Pair {at + 1:,}"

    def verdict(self, at: int) -> str:
        reason = self.run.arrays.attrs["failures"][self._codes[at]]
        return f"Failed: {reason}" if reason else self._verdict(at, self._margin[at])

    def _verdict(self, at: int, margin: float) -> str:
        if np.isnan(margin):
            return "Not compared"
        what = f"{'one person' if self._same[at] else 'two people'}, {'accepted' if margin <= 0 else 'rejected'}"
        return f"{'Right' if self._same[at] == (margin <= 0) else 'Wrong'}: {what}"

    def faces(self, at: int) -> tuple[list[Wanted], list[Wanted]]:
        entry, probe = (int(self._images[role][at]) for role in self.roles)
        score = self.score_text(self._distance[at])
        return [Wanted("probe", probe, "Probe"), Wanted("gallery", entry, "Enrolled", score)], []

    def table(self, places: Array, address: Callable[[int], str]) -> Table:
        columns = [*map(Column, ("Pair", "Enrolled", "Probe", "Outcome")), Column(self.scale.name.title(), "score")]
        thresholds = self._thresholds(self.row)

        def cells(at: int) -> list[Cell]:
            scores = map(self.score, (self._distance[at], thresholds[self._fold[at]]))
            names = (self._name(role, at) for role in self.roles)
            return [Link(f"{at + 1:,}", address(at)), *names, self.verdict(at), *scores]

        return Table("pairs", "Pairs", [*columns, Column("Threshold", "score")], [*map(cells, places.tolist())])

    def elsewhere(self, at: int, address: Callable[[Row], str]) -> Table:
        distances, rows = self.run.read("pair_distance", pair=at), []
        for row in self.run.rows:
            scale = ScoreScale.of(self.run.summary, row.key["recognizer"])
            distance, threshold = float(distances[row.index]), float(self._thresholds(row)[self._fold[at]])
            scores = [scale.own(one) if np.isfinite(one) else None for one in (distance, threshold)]
            rows.append([Link(row.label, address(row)), self._verdict(at, distance - threshold), scale.name, *scores])
        columns = [*map(Column, ("Result row", "Outcome", "Scale")), Column("Score", "score")]
        return Table("rows", "In every result row", [*columns, Column("Threshold", "score")], rows)
