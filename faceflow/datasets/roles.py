"""Which of a manifest's rows a run trains on, enrols and probes with."""

from dataclasses import dataclass, replace

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.pairs import PairList
from faceflow.errors import InputError


@dataclass(frozen=True, eq=False)
class Roles:
    names: Array  # for each row: "train", "gallery", "probe" or "". No picture may stand under two names
    gallery: Array  # rows
    probes: Array
    pairs: PairList | None = None  # where only these are compared

    @classmethod
    def of(cls, names: Array, pairs: PairList | None = None) -> "Roles":
        if pairs:
            return cls(names, np.unique(pairs.images[:, 0]), np.unique(pairs.images[:, 1]), pairs)
        return cls(names, np.flatnonzero(names == "gallery"), np.flatnonzero(names == "probe"))

    @property
    def training(self) -> Array:
        return np.flatnonzero(self.names == "train")

    @property
    def by_name(self) -> dict[str, Array]:
        return {
            "train": self.training,
            "gallery": self.gallery,
            "probe": self.probes,
            "": np.flatnonzero(self.names == ""),
        }

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in self.by_name.items() if name}

    def listed(self) -> tuple[Array, Array]:
        """Each pair's place among the probes, and in the gallery."""
        assert self.pairs
        return self.probes.searchsorted(self.pairs.images[:, 1]), self.gallery.searchsorted(self.pairs.images[:, 0])

    def testing_only(self, chosen: Array) -> tuple[Array, "Roles"]:
        """Which rows stay, and their roles: the training rows, and the `chosen` ones or the pairs they probe in."""
        if self.pairs:
            listed = chosen[self.pairs.images[:, 1]]
            chosen = np.isin(np.arange(len(chosen)), self.pairs.images[listed])
        kept = chosen | (self.names == "train")
        renumbered = np.cumsum(kept) - 1
        if not self.pairs:
            return kept, Roles(
                self.names[kept], *(renumbered[rows[chosen[rows]]] for rows in (self.gallery, self.probes))
            )
        if len(set(fold := self.pairs.fold[listed])) < 2:
            raise InputError(f"The sample's pairs all lie in one fold of {self.pairs.url}. Give a larger --sample.")
        some = {"images": renumbered[self.pairs.images[listed]], "same": self.pairs.same[listed], "fold": fold}
        return kept, Roles.of(self.names[kept], replace(self.pairs, row=self.pairs.row[listed], **some))
