"""The probes of a search: each one's rank, mate and candidates. No matrix of distances is read."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from faceflow.arrays import Array
from faceflow.report.tables import Cell, Column, Link, Table
from faceflow.results.result_set import Row
from faceflow.viewer.listing import Facet, Listing
from faceflow.viewer.plates import Wanted
from faceflow.viewer.stored import StoredRun

_CANDIDATES = 6  # on a probe's page


class ProbeListing(Listing):
    noun, roles = "probe", ("probe",)
    rank: Array

    def __init__(self, run: StoredRun, row: Row) -> None:
        super().__init__(run, row)
        self._searched = bool(run.arrays.attrs.get("searches", True))  # a score file may hold only some pairs
        self._mated = run.read("mated").astype(bool) & self._searched
        self.rank, self._codes = run.read("rank", row) * self._mated, run.read("probe_failure", row)
        self._entries = np.full((self.size, _CANDIDATES), -1)
        self._distances, self._mate_distance = np.full(self._entries.shape, np.nan), np.full(self.size, np.nan)
        first = {"candidate": slice(listed := min(_CANDIDATES, run.arrays.sizes["candidate"]))}
        self._mates = np.full(self.size, -1)
        if listed:  # the first release's sensitivity study kept none
            self._entries[:, :listed] = run.read("candidate_entry", row, **first)
            probes, nearest = run.read("genuine_probe"), run.read("mate_entry", row)
            self._mates[probes] = run.read("genuine_entry")  # any, where none was compared
            self._mates[nearest >= 0] = nearest[nearest >= 0]
            if row.has_distances:
                self._distances[:, :listed] = run.read("candidate_distance", row, **first)
                np.fmin.at(self._mate_distance, probes, run.read("genuine", row))

    @cached_property
    def outcomes(self) -> dict[str, Facet]:
        return {
            "missed": Facet("Missed rank 1", self._mated & (self.rank != 1)),
            "right": Facet("Right at rank 1", self.rank == 1),
            "unmated": Facet("No mate in the gallery", ~self._mated & self._searched),
            **self.failures(self._codes),
        }

    @cached_property
    def orders(self) -> dict[str, Facet]:
        worst = np.where(self._mated, np.where(self.rank > 0, -self.rank, -1.5), 0)  # unranked misses follow rank 2
        orders = {
            "worst": Facet("Worst rank first", worst),
            "best": Facet("Best rank first", np.where(self.rank > 0, self.rank, np.inf)),
            "name": self.by_name,
        }
        scored = {
            "mate": Facet("Furthest mate first", -self._mate_distance),
            "match": Facet("Closest best match first", self._distances[:, 0]),
        }
        return orders | scored if self.row.has_distances else orders

    @property
    def tally(self) -> str:
        if not self._searched:
            return "The score file compares each probe with only part of the gallery, so probes have no rank."
        missed, mated = self.outcomes["missed"].values, int(self._mated.sum())
        unranked = int((missed & (self.rank == 0)).sum())
        text = f"{missed.sum():,} of the {mated:,} probes with a mate in the gallery missed rank 1"
        return text + f", {unranked:,} of them because the probe or its mate failed" * bool(unranked) + "."

    def name(self, at: int) -> str:
        return str(self.run.names("probe")[at])

    def verdict(self, at: int) -> str:
        return self._verdict(at, int(self.rank[at]), int(self._codes[at]))

    def _verdict(self, at: int, rank: int, code: int) -> str:
        if code:
            return f"Failed: {self.run.arrays.attrs['failures'][code]}"
        if not self._mated[at]:
            return "No mate in the gallery" if self._searched else "Not ranked"
        if not rank:
            return "Missed: no score for its mate"
        return "Right: rank 1" if rank == 1 else f"Missed: rank {rank:,}"

    def faces(self, at: int) -> tuple[list[Wanted], list[Wanted]]:
        subject, enrolled = self.run.subjects("probe")[at], self.run.subjects("gallery")
        beside, listed = [Wanted("probe", at, "Probe")], []
        if (mate := int(self._mates[at])) >= 0:
            beside.append(Wanted("gallery", mate, "Its mate", self.score_text(self._mate_distance[at])))
        for place, (entry, distance) in enumerate(zip(self._entries[at].tolist(), self._distances[at], strict=True), 1):
            if entry >= 0:
                label = "Best match" if place == 1 else f"Candidate {place}"
                whose = "same person" if enrolled[entry] == subject else "another person"
                listed.append(Wanted("gallery", entry, f"{label}: {whose}", self.score_text(distance)))
        return beside + listed[:1], listed[1:]

    def table(self, places: Array, address: Callable[[int], str]) -> Table:
        subjects, enrolled = self.run.subjects("probe"), self.run.subjects("gallery")
        columns = [Column("Probe"), Column("Subject"), Column("Outcome"), Column("Best match's subject")]
        scores = {"Mate": self._mate_distance, "Best match": self._distances[:, 0]} if self.row.has_distances else {}
        columns += [Column(f"{whose}'s {self.scale.name}", "score") for whose in scores]

        def cells(at: int) -> list[Cell]:
            best = enrolled[entry] if (entry := self._entries[at, 0]) >= 0 else None
            named: list[Cell] = [Link(self.name(at), address(at)), subjects[at], self.verdict(at), best]
            return named + [self.score(own[at]) for own in scores.values()]

        return Table("probes", "Probes", columns, [*map(cells, places.tolist())])

    def elsewhere(self, at: int, address: Callable[[Row], str]) -> Table:
        ranks, codes = (self.run.read(name, probe=at) for name in ("rank", "probe_failure"))
        rows = [
            (Link(row.label, address(row)), self._verdict(at, int(ranks[row.index]), int(codes[row.index[:2]])))
            for row in self.run.rows
        ]
        return Table("rows", "In every result row", [Column("Result row"), Column("Outcome")], rows)
