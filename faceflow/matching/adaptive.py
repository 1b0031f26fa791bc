"""Search the grid for one probe, scoring only the faces that could still beat the best match.

A probe whose unperturbed match already stands out is left alone. The others get a coarse spread of faces. From then on
each entry's distance is modelled as a Gaussian process over the grid, and the next faces are those likeliest to come
nearer than the best so far, until none is likely to. docs/validation.md says how the constants were chosen.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from faceflow.arrays import Array
from faceflow.jit import kernel
from faceflow.matching.committees import extremity
from faceflow.matching.grid import Grid

MOST_FACES = 200
_SPREAD, _ROUND = 17, 12  # faces at first, and in each later round
_SHORTLIST, _RIVALS = 256, 24  # entries that are scored during the search, and that are modelled
_STANDS_OUT = 2.25  # SDs beyond the extreme that so many impostors would reach by chance
_UNLIKELY = 4.25  # posterior SDs
_PIVOT = 0.5 + 0.22j  # from eye 1, in eye distances: the point of the face whose shift counts
_DECAY = np.array([11.5, 12.7, 7.6, 9.2])  # of the correlation, with shift across, shift down, scale and rotation

Distances = Callable[[Array, Array], Array]
Embed = Callable[[dict[int, Array]], dict[int, Array]]


@dataclass(frozen=True)
class AdaptiveGrid(Grid):
    """A grid of which only those variants are embedded that `search` tries."""

    @property
    def most_embedded(self) -> int:
        return min(self.size, MOST_FACES)


def search(
    grid: Grid,
    eye_distances: Sequence[float],
    embed: Embed,
    distances: Distances,
    gallery: Callable[[], Iterable[Array]],
) -> dict[int, tuple[Array, Array]]:
    """The variants tried for each probe, the unperturbed one first, and their templates.

    `embed` takes variants by probe and gives templates by probe, less any probe that failed. `gallery()` streams the
    gallery's templates. The probes advance together, so that their faces fill batches.
    """
    centre = np.array([grid.centre])
    tried = {p: (centre, first) for p, first in embed(dict.fromkeys(range(len(eye_distances)), centre)).items()}

    def extend(wanted: dict[int, Array]) -> dict[int, Array]:
        embedded = embed(wanted)
        for probe, templates in embedded.items():
            tried[probe] = np.append(tried[probe][0], wanted[probe]), np.concatenate([tried[probe][1], templates])
        return embedded

    scales = _doubtful({probe: templates for probe, (_, templates) in tried.items()}, distances, gallery())
    spread = extend(dict.fromkeys(scales, _spread(grid.points))) if scales else {}
    shortlists = _shortlists({probe: tried[probe][1] for probe in spread}, distances, gallery() if spread else ())
    surfaces = {probe: _Surface(grid.offsets(eye_distances[probe]) / eye_distances[probe]) for probe in spread}
    for probe, surface in surfaces.items():
        surface.plan(tried[probe][0])
    fresh = {probe: tried[probe][1] for probe in spread}
    while fresh:
        wanted = {}
        for probe, templates in fresh.items():
            mean, deviation = scales[probe]
            scores = (distances(templates, shortlists[probe]) - mean) / deviation
            if len(variants := surfaces[probe].advance(np.nan_to_num(scores, posinf=0, neginf=0))):
                wanted[probe] = variants
        fresh = extend(wanted) if wanted else {}
    return tried


def _doubtful(templates: dict[int, Array], distances: Distances, gallery: Iterable[Array]) -> dict[int, Array]:
    """The mean and SD of the distances of each probe whose nearest one does not stand out."""
    sums, least = {probe: np.zeros(3) for probe in templates}, dict.fromkeys(templates, np.inf)
    for entries in gallery if templates else ():
        for probe, row in zip(templates, distances(np.concatenate([*templates.values()]), entries), strict=True):
            row = row[np.isfinite(row)].astype(np.float64)
            sums[probe] += len(row), row.sum(), row @ row
            least[probe] = row.min(initial=least[probe])
    scales = {}
    for probe, (count, total, squares) in sums.items():
        if count and not extremity(least[probe], sums[probe]) > np.sqrt(2 * np.log(count)) + _STANDS_OUT:
            scales[probe] = np.array([total / count, np.sqrt(max(squares / count - (total / count) ** 2, 0)) or 1])
    return scales


def _shortlists(templates: dict[int, Array], distances: Distances, gallery: Iterable[Array]) -> dict[int, Array]:
    """The templates of the entries that came nearest to each probe."""
    nearest: dict[int, Array] = {}
    lists: dict[int, Array] = {}
    for entries in gallery:
        for probe, own in templates.items():
            values = distances(own, entries).min(0)
            best = np.argsort(values, kind="stable")[:_SHORTLIST]
            values, chosen = values[best], entries[best]
            if probe in lists:
                values, chosen = np.append(nearest[probe], values), np.concatenate([lists[probe], chosen])
                best = np.argsort(values, kind="stable")[:_SHORTLIST]
                values, chosen = values[best], chosen[best]
            nearest[probe], lists[probe] = values, chosen
    return lists


@cache
def _spread(points: int) -> Array:
    """Pairs that cover the grid evenly, beside its centre: k-means, held to the lattice."""
    grid = Grid(points)
    places = np.rint(grid.offsets(1000).reshape(-1, 4))
    chosen = [grid.centre]

    def gaps(others: Array) -> Array:
        return np.asarray(np.square(places[:, None] - others).sum(2))

    while len(chosen) < min(_SPREAD, grid.size):
        chosen.append(int(gaps(places[chosen]).min(1).argmax()))
    for _ in range(6):
        owner = gaps(places[chosen]).argmin(1)
        means = np.array([places[owner == cell].mean(0) for cell in range(1, len(chosen))])
        chosen = list(dict.fromkeys([grid.centre, *gaps(means).argmin(0).tolist()]))
    return np.array(chosen[1:])


class _Surface:
    """A Gaussian process over one probe's grid, kept as the rows of a growing Cholesky factor."""

    def __init__(self, offsets: Array) -> None:
        first, second = (offsets[:, eye, 0] + 1j * offsets[:, eye, 1] for eye in (0, 1))
        turn = second - first
        shift = first + turn * _PIVOT
        self._places = (np.stack([shift.real, shift.imag, turn.real, turn.imag]) * _DECAY[:, None]).astype(np.float32)
        self._factor = np.empty((MOST_FACES, len(offsets)), np.float32)
        self._variance = np.ones(len(offsets), np.float32)
        self._variants, self._count = np.empty(MOST_FACES, np.int64), 0
        self._scores: list[Array] = []

    def plan(self, variants: Array) -> None:
        for variant in variants:
            _condition(self._places, self._factor, self._variance, self._variants, self._count, variant)
            self._count += 1

    def advance(self, scores: Array) -> Array:
        """Take the standardised distances (variant, entry) of the variants last planned, and plan the next."""
        self._scores.append(scores)
        scores = np.concatenate(self._scores, dtype=np.float32)
        rivals = np.ascontiguousarray(scores[:, np.argsort(scores.min(0), kind="stable")[:_RIVALS]].T)
        room = scores.min() - _least_expected(rivals, self._factor, self._variants)
        first = self._count
        self._count = _choose(self._places, self._factor, self._variance, self._variants, first, room)
        return self._variants[first : self._count]


@kernel
def _condition(
    places: Array, factor: Array, variance: Array, variants: Array, count: int, variant: int | np.int64
) -> None:
    """Add one variant to those that will be known. The variances do not depend on what is found there."""
    row = factor[count]
    row[:] = 1
    for axis in places:
        here = axis[variant]
        for other in range(len(row)):
            row[other] += (axis[other] - here) * (axis[other] - here)
    for other in range(len(row)):
        row[other] = np.float32(1) / (row[other] * np.sqrt(np.sqrt(row[other])))
    for earlier in factor[:count]:
        weight = earlier[variant]
        for other in range(len(row)):
            row[other] -= weight * earlier[other]
    scale = np.float32(1) / np.sqrt(max(row[variant], np.float32(1e-4)))
    for other in range(len(row)):
        row[other] *= scale
        variance[other] -= row[other] * row[other]
    variance[variant], variants[count] = 0, variant


@kernel
def _least_expected(rivals: Array, factor: Array, variants: Array) -> Array:
    """At each variant of the grid, the least of the rivals' posterior means."""
    least, mean = np.full(factor.shape[1], np.inf, np.float32), np.empty(factor.shape[1], np.float32)
    for scores in rivals:
        mean[:] = 0
        for known in range(len(scores)):
            row = factor[known]
            surprise = (scores[known] - mean[variants[known]]) / max(row[variants[known]], np.float32(1e-2))
            for other in range(len(row)):
                mean[other] += surprise * row[other]
        for other in range(len(mean)):
            least[other] = min(least[other], mean[other])
    return least


@kernel
def _choose(places: Array, factor: Array, variance: Array, variants: Array, count: int, room: Array) -> int:
    for _ in range(min(_ROUND, MOST_FACES - count)):
        variant, best = np.int64(-1), -_UNLIKELY
        for other in range(len(room)):
            if variance[other] > 1e-6:
                chance = room[other] / np.sqrt(variance[other])
                if chance > best:
                    variant = np.int64(other)
                    best = chance
        if variant < 0:
            break
        _condition(places, factor, variance, variants, count, variant)
        count += 1
    return count
