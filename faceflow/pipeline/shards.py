"""A large gallery is stored in shards of whole subjects, which stay as they are when others are enrolled.

A later run searches only what changed: new people, or the shard of a person who was removed or got another image. New
probes visit every shard, and so do all probes if hardening learns anew or `soft`'s temperature moves. Entries at
exactly the same distance may be listed in another order in a gallery that grew than in one enrolled at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.engine.store import Block
from faceflow.pipeline.panes import PANE, Enrolled, Pane, Searchable, listing_of

SHARD_BLOCKS = 32  # a shard has at most the entries of so many full blocks. A gallery of half that needs none
HELD_BYTES = 2**28  # of a shard's templates, which a worker keeps while the probes pass
_LEAST_SHARDS = 8
_PREFIX = 16  # characters of a shard's key that name its method


class Shard(NamedTuple):
    listing: Block  # of its blocks, and of each position's subject key
    start: int  # its first position in the gallery
    size: int
    template_bytes: int


def shard_parts(run: Run, method: str, subject_keys: Array, block: int | None) -> list[Array]:
    """Each shard's places among some entries; none for a small gallery. A stored one recurs if all its people do."""
    most = SHARD_BLOCKS * (block or PANE)
    if len(subject_keys) <= most // 2 and not run.scope:
        return []
    people, owners = np.unique(subject_keys, return_inverse=True)
    names = (key for key in run.store.names("cache/shard") if key.startswith(_prefix(run, method)))
    stored = [own["subject_keys"] for _, own in run.read_sound([Block(run.store.url, "shard", key) for key in names])]
    homes, entries = np.full(len(people), -1), np.bincount(owners)
    for number, members in enumerate(sorted(stored, key=len, reverse=True) if len(people) else ()):
        places = np.minimum(people.searchsorted(members), len(people) - 1)
        if ((people[places] == members) & (homes[places] < 0)).all() and entries[np.unique(places)].sum() <= 2 * most:
            homes[places] = number
    order = np.argsort(homes[owners], kind="stable")
    new, *kept = np.split(order, homes[owners][order].searchsorted(np.unique(homes[homes >= 0])))
    size = most if run.scope else int(np.clip(len(subject_keys) // _LEAST_SHARDS, most // _LEAST_SHARDS, most))
    parts = kept + [new[part] for part in partition(subject_keys[new], size, size)]
    return sorted(parts, key=lambda part: owners[part].min())


def keep_shard(run: Run, method: str, blocks: Sequence[Block], parts: Sequence[Array], subject_keys: Array) -> Block:
    """`parts` are the blocks' places among `subject_keys`."""
    listing = listing_of(blocks, parts)
    key = _prefix(run, method) + fingerprint(listing)[_PREFIX:]
    return run.keep("shard", key, listing | {"subject_keys": subject_keys[np.concatenate(parts)]}, blocks)


def _prefix(run: Run, method: str) -> str:
    return fingerprint(method, run.scope)[:_PREFIX]


@dataclass(frozen=True)
class Mates:
    """The enrolled entries of a block of probes' own subjects, numbered from 0."""

    subject_keys: Array  # of each of those positions, and sorted
    pane: Pane

    @classmethod
    def read(cls, gallery: Searchable, positions: Array, subject_keys: Array) -> "Mates":
        found, order = gallery.at(positions), np.argsort(positions)
        entries = order[positions[order].searchsorted(found.entries)]
        pane = Pane(found.templates, entries, subject_keys.searchsorted(subject_keys)[entries])
        return cls(subject_keys, pane.select(np.argsort(entries)))


class Visited(Searchable):
    """A shard, as probes that have brought their mates meet it. Mates who live elsewhere follow its own positions."""

    def __init__(self, shard: Shard, mates: Mates, whole: int) -> None:
        (self._shard, keys), own, pane = _held(shard.listing, shard.template_bytes), mates.subject_keys, mates.pane
        places = keys.searchsorted(own) + np.arange(len(own)) - own.searchsorted(own)
        self.mates = np.where(places < keys.searchsorted(own, "right"), places, shard.size + np.arange(len(own)))
        self.size, self._pane = whole, Pane(pane.templates, self.mates[pane.entries], self.mates[pane.subjects])

    def aims(self, among_mates: Array) -> Array:
        return np.asarray(np.append(self.mates, 0)[among_mates[:, :1]] + among_mates - among_mates[:, :1])

    def panes(self) -> Iterator[Pane]:
        return self._shard.panes()

    def holding(self, positions: Array) -> Iterator[Pane]:
        return iter([self._pane] if len(positions) else [])


@lru_cache(maxsize=1)
def _held(index: Block, template_bytes: int) -> tuple[Enrolled, Array]:
    return Enrolled(index, max(HELD_BYTES // max(PANE * template_bytes, 1), 2)), index.read()["subject_keys"]
