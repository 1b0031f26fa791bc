"""The client's part in a long manifest: have its pieces enrolled, and learn of the entries that the results name.

Rates count the whole gallery. Intervals and held-out rates resample only the listed people, so they may differ slightly
from those of a run that lists everyone.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

import numpy as np
import pyarrow as pa

from faceflow.arrays import Array, Arrays
from faceflow.datasets.crowd import Crowd, manifest_from, undated
from faceflow.datasets.roles import Roles
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Run
from faceflow.engine.store import Block
from faceflow.pipeline.bench import SKETCHED, Bench, Lane, Unlisted, sketch_of
from faceflow.pipeline.enrolment import Gallery
from faceflow.pipeline.eyes import EyeSources
from faceflow.pipeline.located import Located
from faceflow.pipeline.pieces import Commission, Picked, Receipt, enrol_piece, glimpses, pick
from faceflow.pipeline.searching import Found
from faceflow.pipeline.shards import Shard

MOST_FAILED = 100_000  # entries that failed, which the results list


def enrol_crowd(run: Run, bench: Bench) -> tuple[Bench, list[Receipt]]:
    """The bench with galleries whose shards are the pieces'. Their own blocks then only supply the probes' mates."""
    inputs, crowd, galleries = bench.inputs, _crowd(bench), _galleries(bench)
    others = None
    if inputs.reads_images and not inputs.experiment.allow_duplicates:
        seen, rows = glimpses(bench.images, inputs.roles), np.flatnonzero(inputs.roles.names != "gallery")
        others = run.keep("glimpses", fingerprint(seen), seen, tags=bench.images.tags(rows))
    used = {name for one in inputs.conditions for name in (one.gallery_source, one.unmarked_source)}
    locators = {name: model for name in used if (model := bench.sources.locator(name))}
    nobody = np.zeros(len(inputs.file_keys), bool)
    bare = replace(inputs, manifest=inputs.manifest.select(nobody), file_keys=nobody[:0], locators=locators, crowd=None)
    wanted = [(lane.recognizer, inputs.conditions.index(lane.condition), one.model) for one, lane in galleries.items()]
    commission = Commission(run.store.url, replace(bare, roles=Roles.of(nobody[:0])), wanted, others, run.is_wary)
    calls, done = (Call(enrol_piece, (commission, piece)) for piece in crowd.pieces()), dict[int, Receipt]()
    run.progress(run.log.name, 0, len(crowd))
    for at, receipt in run.pool.map(run.task_name("piece"), calls, heavy=True, total=len(crowd)):
        done[at] = receipt
        run.used.update([*receipt.used, _block(run, receipt).path])
        run.log.computed += receipt.computed
        run.log.worker_seconds += receipt.seconds
        run.log.reused += not receipt.computed
        run.progress(run.log.name, len(done), len(crowd))
    receipts, whole = [done[at] for at in sorted(done)], {}
    for at, gallery in enumerate(galleries):
        stored = [shard for receipt in receipts for shard in receipt.stands[at].shards]
        starts = accumulate((size for _, size, _ in stored), initial=len(gallery.order))
        shards = [
            Shard(Block(run.store.url, "shard", key), start, size, template_bytes)
            for (key, size, template_bytes), start in zip(stored, starts, strict=False)
        ]
        whole[gallery] = replace(gallery, shards=shards)
    return replace(bench, lanes=[lane._replace(gallery=whole[lane.gallery]) for lane in bench.lanes]), receipts


@dataclass(frozen=True)
class Renamed(Found):
    """Its blocks give entries by their places in the widened gallery."""

    positions: Array  # sorted
    places: Array

    def read(self, skip: Collection[str] = ()) -> Iterator[tuple[Array, Arrays]]:
        for probes, block in super().read(skip):
            named = {name: self.places[self.positions.searchsorted(block[name])] for name in _named(block)}
            yield probes, block | named


def widen(run: Run, bench: Bench, receipts: Sequence[Receipt], found: Sequence[Found]) -> tuple[Bench, list[Found]]:
    """The bench with those entries of the pieces too that were found or that failed, after the core's."""
    galleries, inputs, crowd = list(_galleries(bench)), bench.inputs, _crowd(bench)
    named = [_positions([one for one in found if one.request.gallery is gallery]) for gallery in galleries]
    picked = _picked(run, galleries, receipts, named)
    table = pa.concat_tables([one.table().take(own.rows) for one, own in zip(crowd.pieces(), picked, strict=True)])
    places, known = table["place"].to_numpy(), inputs.manifest.table["place"].to_numpy()
    is_new = ~np.isin(places, known)
    rows = np.where(is_new, len(known) + np.cumsum(is_new) - 1, known.searchsorted(places))
    table = pa.concat_tables([crowd.core, undated(table.filter(is_new))])
    manifest = manifest_from(table, inputs.manifest, inputs.reads_images, inputs.experiment.date_order)
    roles = Roles.of(np.append(inputs.roles.names, np.full(is_new.sum(), "gallery")))
    digests = np.append(bench.images.digests, np.concatenate([one.digests for one in picked])[is_new])
    urls, subjects = (manifest.table[name].to_numpy(object) for name in ("url", "subject"))
    images = replace(bench.images, manifest=manifest, urls=urls, subjects=subjects, digests=digests)
    offsets, widened = np.cumsum([0, *(len(one.rows) for one in picked)]), {}
    for at, (gallery, positions) in enumerate(zip(galleries, named, strict=True)):
        points = np.concatenate([one.points[at] for one in picked])[is_new]
        more = Located.at(images, rows[is_new], points, np.concatenate([one.failures[at] for one in picked])[is_new])
        core, added = replace(gallery.faces, templates=np.zeros((len(gallery.faces), 0))), np.arange(len(more))
        faces = core.take(np.append(np.arange(len(core)), 0 * added)).replacing(len(core) + added, more)
        order = np.append(gallery.order, np.setdiff1d(np.arange(len(faces)), gallery.order))
        wide = replace(gallery, faces=faces, parts=[order])
        asked = np.concatenate([start + one.named[at] for start, one in zip(offsets, picked, strict=False)])
        own = np.arange(-1, len(gallery.order))
        renamed = np.append(own, positions), np.append(own, wide.positions[roles.gallery.searchsorted(rows[asked])])
        failed = sum(receipt.stands[at].failed for receipt in receipts) - (len(faces) - len(faces.usable))
        widened[gallery] = wide, renamed, failed
    lanes, results = [], list[Found]()
    for lane, one in zip(bench.lanes, found, strict=True):
        wide, renamed, _ = widened[lane.gallery]
        lanes.append(lane._replace(gallery=wide))
        results.append(Renamed(run, replace(one.request, gallery=wide), one.parts, one.blocks, *renamed))
    failed_by_lane = [widened[lane.gallery][2] for lane in bench.lanes]
    content = fingerprint([receipt.content for receipt in receipts])
    sketch = chain(sketch_of(np.sort(digests[roles.probes])), *(receipt.sketch for receipt in receipts))
    unlisted = Unlisted(crowd.entries - len(roles.gallery), failed_by_lane, content, sorted(sketch)[:SKETCHED])
    sources = EyeSources(run, images, bench.sources.marks, inputs.locators)
    inputs = replace(inputs, manifest=manifest, roles=roles)
    return replace(bench, inputs=inputs, sources=sources, lanes=lanes, unlisted=unlisted), results


def _crowd(bench: Bench) -> Crowd:
    assert bench.inputs.crowd is not None
    return bench.inputs.crowd


def _galleries(bench: Bench) -> dict[Gallery, Lane]:
    """Each distinct one, and a lane that has it."""
    return {lane.gallery: lane for lane in bench.lanes}


def _block(run: Run, receipt: Receipt) -> Block:
    return Block(run.store.url, "piece", receipt.key)


def _named(block: Arrays) -> list[str]:
    return [name for name in block if name.endswith("_entry")]


def _positions(searches: Sequence[Found]) -> Array:
    """All that they name beyond the core, sorted."""
    blocks = (block for one in searches for _, block in one.read(skip=["grid", "templates"]))
    named = np.unique(np.concatenate([[-1], *(np.unique(block[name]) for block in blocks for name in _named(block))]))
    return named[named >= len(searches[0].request.gallery.order)]


def _picked(run: Run, galleries: list[Gallery], receipts: Sequence[Receipt], named: list[Array]) -> list[Picked]:
    starts, calls, room = [len(gallery.order) for gallery in galleries], [], MOST_FAILED
    for receipt in receipts:
        positions = []
        for at, (own, stand) in enumerate(zip(named, receipt.stands, strict=True)):
            start, starts[at] = starts[at], starts[at] + sum(size for _, size, _ in stand.shards)
            positions.append(own[slice(*own.searchsorted([start, starts[at]]))] - start)
        calls.append(Call(pick, (_block(run, receipt), positions, room)))
        room = max(room - sum(stand.failed for stand in receipt.stands), 0)
    return [picked for _, picked in sorted(run.pool.map(run.task_name("pick"), calls), key=lambda done: done[0])]
