"""Which of a manifest's rows a run trains on, enrols and probes with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.manifest import TemplateRows
from faceflow.datasets.pairs import PairList
from faceflow.errors import InputError


@dataclass(frozen=True, eq=False)
class Roles:
    names: Array  # for each row: "train", "gallery", "probe" or "". No picture may stand under two names
    gallery: Array  # rows
    probes: Array
    first: Array  # for each row, the one that stands for its template; its own number where nothing is pooled
    pairs: PairList | None = None  # where only these are compared

    @classmethod
    def of(cls, names: Array, pairs: PairList | None = None, templates: TemplateRows | None = None) -> "Roles":
        """With `templates`, the first row of each stands for it."""
        first = templates.first if templates else np.arange(len(names))
        sides = np.stack([names == "gallery", names == "probe"]) & (first == np.arange(len(names)))
        if pairs:
            sides[:] = False
            sides[0, pairs.images[:, 0]] = sides[1, pairs.images[:, 1]] = True
        return cls(names, np.flatnonzero(sides[0]), np.flatnonzero(sides[1]), first, pairs)

    def images_of(self, rows: Array) -> Array:
        """All the rows of the templates that these stand for."""
        return np.flatnonzero(np.isin(self.first, rows, kind="table"))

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

    @cached_property
    def listed(self) -> tuple[Array, Array]:
        """Each pair's place among the probes, and in the gallery."""
        assert self.pairs
        probe, entry = (rows.searchsorted(self.first).astype(np.int32) for rows in (self.probes, self.gallery))
        return probe[self.pairs.images[:, 1]], entry[self.pairs.images[:, 0]]

    def testing_only(self, chosen: Array) -> tuple[Array, "Roles"]:
        """Which rows stay, and their roles: the training rows, and the `chosen` ones or the pairs they probe in."""
        pairs, sides = self.pairs, [rows[chosen[rows]] for rows in (self.gallery, self.probes)]
        if pairs:
            listed = chosen[pairs.images[:, 1]]
            if len(np.unique(fold := pairs.fold[listed])) < 2:
                raise InputError(f"The sample's pairs all lie in one fold of {pairs.url}. Give a larger --sample.")
            pairs = replace(
                pairs, images=pairs.images[listed], same=pairs.same[listed], fold=fold, row=pairs.row[listed]
            )
            sides, chosen = [*map(np.unique, pairs.images.T)], np.isin(self.first, pairs.images, kind="table")
        kept = chosen | (self.names == "train")
        renumbered = np.cumsum(kept) - 1
        gallery, probes, first = (renumbered[rows] for rows in (*sides, self.first[kept]))
        pairs = pairs and replace(pairs, images=renumbered[pairs.images])
        return kept, Roles(self.names[kept], gallery, probes, first, pairs)
