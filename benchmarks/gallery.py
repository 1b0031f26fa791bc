"""The whole grid against 100,000 templates of 599 numbers, beside faiss's flat index, on one core.

faceflow's time is that of its match task: it includes reading and checking the stored gallery, and all five committees.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.running import figure
from faceflow.engine.store import Block
from faceflow.experiment.settings import COMMITTEES
from faceflow.matching.committees import Rules
from faceflow.matching.grid import Grid
from faceflow.pipeline.embedding import Embedded
from faceflow.pipeline.panes import PANE, Enrolled
from faceflow.pipeline.reducers.committees import Committees
from faceflow.pipeline.streaming import Meeting
from faceflow.recognizers.pca import PCA

ENTRIES, SIZE, PROBES = 100_000, 599, 8


def _unit(rows):
    return (np.rint(rows / np.linalg.norm(rows, axis=-1, keepdims=True) * 4096) / 4096).astype(np.float32)


def _stored(gallery, scratch):
    starts = [*range(0, ENTRIES, PANE), ENTRIES]
    for start in starts[:-1]:
        count = len(part := gallery[start : start + PANE])
        arrays = {"templates": part, "failures": np.zeros(count, "S1"), "subjects": np.arange(count)}
        Block(str(scratch), "enrol", str(start)).write(arrays)
    index = Block(str(scratch), "gallery", "index")
    index.write({"starts": np.array(starts), "blocks": np.array(starts[:-1], "S32")})
    return Enrolled(index)


def measure(data, scratch):
    import faiss

    random, grid = np.random.default_rng(0), Grid(41)
    gallery = _unit(random.standard_normal((ENTRIES, SIZE), np.float32))
    # As with real faces, a probe's templates drift apart over the grid, and resemble the mate only near one place.
    offsets, mates = grid.offsets(1).reshape(-1, 4), random.choice(ENTRIES, PROBES)
    probes = []
    for mate in mates:
        drift = np.cos(offsets @ random.normal(0, 11, (4, SIZE)) + random.uniform(0, 7, SIZE))
        likeness = 7 * np.exp(-np.square(offsets - random.choice(offsets)).sum(1) / 0.01)
        probes.append(_unit(drift + likeness[:, None] * gallery[mate]))
    enrolled = _stored(gallery, scratch)

    def ours(count):
        embedded = [Embedded(np.arange(grid.size), templates) for templates in probes[:count]]
        meeting = Meeting(PCA(), enrolled, grid, embedded, mates[:count, None] + [0, 1])
        return Committees(COMMITTEES, Rules(25, 50, keeps_matrix=False)).reduce(meeting, enrolled.panes())

    with threadpool_limits(1):
        ours(1)
        started = time.perf_counter()
        share = ours(PROBES)
        middle = time.perf_counter()
        index = faiss.IndexFlatIP(SIZE)
        index.add(gallery)
        restarted = time.perf_counter()
        found = [index.search(templates, 1)[1][:, 0] for templates in probes]
        ended = time.perf_counter()
        for start in range(0, ENTRIES, PANE):
            (probes[0] @ gallery[start : start + PANE].T).argmax(1)
        plain = time.perf_counter() - ended
    votes = [
        np.where(p.mates.votes["distance"] < p.impostors.votes["distance"], mate, p.impostors.votes["entry"])
        for p, mate in zip(share.probes, mates, strict=True)
    ]
    millions = PROBES * grid.size * ENTRIES / 1e6
    rates = millions / (middle - started), "faiss flat index", millions / (ended - restarted)
    yield figure("The whole grid against 100,000 templates, one core", "million comparisons/s", *rates, "2.5 x")
    yield figure("The same", "million comparisons/s", rates[0], "numpy's float32 BLAS", millions / PROBES / plain)
    yield figure("Perturbations whose best match is faiss's", "%", 100 * np.mean(np.equal(votes, found)), target="all")
