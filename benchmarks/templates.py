"""IJB-C's verification protocol on generated embeddings of its size, beside a plain script."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.running import FACEFLOW, experiment, figure, needs, run, timed

IMAGES, SUBJECTS, PROBES, PAIRS, LENGTH = 469_375, 3_531, 19_593, 15_658_489, 512
SETTINGS = """recognizers = [{name = "embeddings", file = "embeddings.npy"}]
[templates]
column = "template_id"
media = "media_id"
weight = "score"
"""


def generate(folder, seed=0):
    """In InsightFace's layout. Each subject has one enrolled template, and each probe meets about 800 of them."""
    random, count = np.random.default_rng(seed), SUBJECTS + PROBES
    subject = np.concatenate([np.arange(SUBJECTS), random.integers(SUBJECTS, size=PROBES)])
    sizes = random.exponential(size=count)
    template = np.sort(np.concatenate([np.arange(count), random.choice(count, IMAGES - count, p=sizes / sizes.sum())]))
    people, sittings = (random.standard_normal((rows, LENGTH), np.float32) for rows in (SUBJECTS, count))
    centres = people[subject] + sittings * random.gamma(6, 0.2, (count, 1)).astype(np.float32)
    embeddings = random.standard_normal((IMAGES, LENGTH), np.float32)
    embeddings += centres[template]
    (folder / "meta").mkdir(parents=True)
    np.save(folder / "embeddings.npy", embeddings)

    listed = random.random((SUBJECTS, PROBES), np.float32) < (PAIRS - PROBES) / (SUBJECTS - 1) / PROBES
    listed[subject[SUBJECTS:], np.arange(PROBES)] = True
    entry, probe = np.nonzero(listed)
    names = [f"{row + 1}.jpg" for row in range(IMAGES)]
    points = np.array([38, 52, 74, 52, 56, 72, 42, 92, 71, 92]) + random.normal(0, 3, (IMAGES, 10))
    for name, columns in {
        "face_tid_mid": [names, template + 1, 5 * template + random.integers(5, size=IMAGES)],
        "name_5pts_score": [names, *points.round(3).T, random.uniform(0.5, 1, IMAGES).round(3)],
        "template_pair_label": [entry + 1, SUBJECTS + probe + 1, (entry == subject[SUBJECTS + probe]).astype(int)],
    }.items():
        pd.DataFrame(dict(enumerate(columns))).to_csv(
            folder / f"meta/ijbc_{name}.txt", sep=" ", header=False, index=False
        )


def measure(data, scratch):
    generate(scratch)
    yield figure(
        "Importing IJB-C's files", "s", timed(*FACEFLOW, "import", "ijb", scratch, "-o", scratch / "set.csv").seconds
    )
    path, out = experiment(scratch / "set.csv", "set", SETTINGS), scratch / "out"
    ours = run(path, out, "--workers", 2)
    for way in ("usual", "lean", "tuned"):
        plain = timed(sys.executable, Path(__file__).with_name("peers") / "ijb_script.py", scratch, way)
        peer = f"a plain script, {way}"
        yield figure("IJB-C's size, whole command", "s", ours.seconds, peer, plain.seconds, "3 x")
        yield figure("Its largest process", "MB", max(ours.client_mb, ours.worker_mb), peer, plain.client_mb, "2 GB")
    rates = [point["fnmr"] for point in ours.summary["results"][0]["fnmr_at_fmr"]]
    gap = np.abs(np.subtract(rates, json.loads(plain.output))).max() * PROBES
    yield figure("The greatest difference in FNMR at five FMRs", "genuine pairs", float(gap))
    yield from needs("IJB-C's size", ours, path, out)
