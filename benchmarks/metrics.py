"""EER, DET and CMC over 50 million scores, against bob.measure (FACEFLOW_TEST_BOB is the path of its python)."""

import json
import os
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np

from faceflow.metrics.histogram import condense
from faceflow.metrics.identification import cmc, mate_ranks
from faceflow.metrics.verification import Scores

PROBES, GALLERY, BLOCK, POINTS = 5_000, 10_000, 200, 100

# Its compiling, and the splitting of the matrix into the lists that it takes, are left out of its time.
BOB = """
import json, sys, time
import bob.measure as measure, numpy as np

def work(negatives, positives):
    flat = negatives.ravel()
    far, frr = measure.farfrr(flat, positives, measure.eer_threshold(flat, positives))
    measure.det(flat, positives, int(sys.argv[2]))
    return (far + frr) / 2, measure.cmc([(row, [mate]) for row, mate in zip(negatives, positives)])[0]

scores = -np.load(sys.argv[1]).astype(np.float64)
mates = np.eye(*scores.shape, dtype=bool)
negatives, positives = scores[~mates].reshape(len(scores), -1), scores[mates]
del scores
work(negatives[:10].copy(), positives[:10].copy())
start = time.process_time()
eer, rank1 = work(negatives, positives)
print(json.dumps([time.process_time() - start, eer, rank1]))
"""


def _work(distance: np.ndarray) -> tuple[float, float]:
    """Probe i's mate is entry i."""
    entries = np.arange(GALLERY)
    blocks = [(entries[start : start + BLOCK], distance[start : start + BLOCK]) for start in range(0, PROBES, BLOCK)]
    genuine = np.diagonal(distance)
    scores = Scores(genuine, condense(genuine, lambda: (block[mate[:, None] != entries] for mate, block in blocks)))
    scores.roc(POINTS)
    ranks = np.concatenate([mate_ranks(block, mate, entries) for mate, block in blocks])
    return scores.equal_error().error, float(cmc(ranks, entries + 1)[0])


def measure(data: Path | None, scratch: Path) -> list[dict]:
    distance = np.random.default_rng(0).standard_normal((PROBES, GALLERY), np.float32)
    distance[np.arange(PROBES), np.arange(PROBES)] -= 4
    start = time.process_time()
    rates = _work(distance)
    seconds = time.process_time() - start
    tracemalloc.start()
    _work(distance)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    peer = peer_seconds = None
    if python := os.environ.get("FACEFLOW_TEST_BOB"):
        np.save(file := scratch / "distances.npy", distance)
        output = subprocess.run([python, "-c", BOB, file, str(POINTS)], capture_output=True, check=True).stdout
        file.unlink()
        peer, (peer_seconds, *peer_rates) = "bob.measure", json.loads(output)
        np.testing.assert_allclose(rates, peer_rates, atol=1e-7)
    work = "EER, DET and CMC over 50 million scores"
    return [
        {"work": work, "unit": "s", "faceflow": seconds, "peer": peer, "peer_value": peer_seconds, "target": "3 times"},
        {
            "work": f"{work}: memory beside the scores",
            "unit": "MB",
            "faceflow": peak / 1e6,
            "peer": None,
            "peer_value": None,
            "target": "bounded",
        },
    ]
