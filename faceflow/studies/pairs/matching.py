"""Plan the match stage of a pair list, and gather its distances."""

from dataclasses import asdict, dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.matching.scanning import DISTANCE_COMMITTEES
from faceflow.studies.pairs.scoring import score_pairs
from faceflow.studies.perturbation.matching import Search
from faceflow.studies.split import Condition, Split


@dataclass
class Scored:
    """One recognizer with one source of eyes."""

    distance: Array  # (distance committee, pair), NaN where it failed
    probe_failures: Array  # for each of the split's probes: why, or b""
    gallery_failures: Array
    faces: int = 0


@dataclass(frozen=True)
class _Part:
    job: Job
    probes: Array  # places among the split's probes
    pairs: Array  # places in the list


def match_pairs(split: Split, searches: dict[str, Search], pairs: Array) -> dict[tuple[str, str], Scored]:
    """By recognizer and condition. `pairs` is (n, 2) rows of the manifest: one in the gallery, and a probe."""
    entry, probe = np.searchsorted(split.gallery, pairs[:, 0]), np.searchsorted(split.probes, pairs[:, 1])
    scored, parts = {}, []
    for label, search in searches.items():
        for condition in split.conditions:
            distance = np.full((len(DISTANCE_COMMITTEES), len(probe)), np.nan, np.float32)
            failures = condition.probes.failures.astype(object), split.galleries[label, condition.label].failures
            row = scored[label, condition.label] = Scored(distance, *failures)
            parts += [(row, part) for part in _plan(split, label, search, condition, entry, probe)]
    blocks = split.run.compute("match", [part.job for _, part in parts])
    for (row, part), arrays in zip(parts, split.run.read(blocks), strict=True):
        row.distance[:, part.pairs] = arrays["distance"].T
        row.probe_failures[part.probes] = arrays["failures"]
        row.faces += int(arrays["faces"].sum())
    return scored


def _plan(split: Split, label: str, search: Search, condition: Condition, entry: Array, probe: Array) -> list[_Part]:
    """A block is named after its probes and their partners alone, so other pairs can change without touching it."""
    images, model, gallery = split.images, split.models[label], split.galleries[label, condition.label]
    position = np.full(len(split.gallery), -1)
    position[gallery.order] = np.arange(len(gallery.order))
    entry_keys = images.keys(split.gallery, condition.gallery.points)
    probe_keys = images.keys(split.probes, condition.probes.points)
    possible = np.flatnonzero((gallery.failures == b"")[entry] & (condition.probes.failures == b"")[probe])
    possible = possible[np.lexsort((entry_keys[entry[possible]], probe[possible]))]
    probing, starts = np.unique(probe[possible], return_index=True)
    pairs_of = np.split(possible, starts[1:])

    method, parts = fingerprint("pairs", model, asdict(search.grid)), []
    sizes = search.block_sizes(gallery.template_bytes, split.experiment.storage.probe_block)
    for block in partition(probe_keys[probing], *sizes):
        places, own = probing[block], np.concatenate([pairs_of[index] for index in block])
        owner = np.repeat(np.arange(len(block)), [len(pairs_of[index]) for index in block])
        shots = images.shots(split.probes[places], condition.probes.points[places])
        call = Call(score_pairs, (model, gallery.index, search.grid, shots, np.stack([owner, position[entry[own]]], 1)))
        key = fingerprint(method, probe_keys[places], owner, entry_keys[entry[own]])
        subjects = images.subjects[np.concatenate([split.probes[places], split.gallery[entry[own]]])].tolist()
        parts.append(_Part(Job(key, call, subjects, model.blocks), places, own))
    return parts
