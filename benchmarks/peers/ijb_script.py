"""IJB's verification protocol in plain NumPy and scikit-learn, without intervals: `ijb_script.py FOLDER WAY`.

`usual` holds templates in float64 and sums their products 100,000 pairs at a time, as InsightFace does.
`lean` takes float32 and einsum. `tuned` also takes so few pairs at a time that they stay in the CPU's cache.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

folder, way = Path(sys.argv[1]), sys.argv[2]
images, points, pairs = (
    pd.read_csv(folder / f"meta/ijbc_{name}.txt", sep=" ", header=None)
    for name in ("face_tid_mid", "name_5pts_score", "template_pair_label")
)
embeddings = np.load(folder / "embeddings.npy")
weights = (points[11] / images.groupby([1, 2])[0].transform("size")).to_numpy(np.float32)
members = images.groupby(1).indices
templates = np.array([weights[rows] @ embeddings[rows] for rows in members.values()], float if way == "usual" else None)
templates /= np.linalg.norm(templates, axis=1, keepdims=True)

place = np.zeros(max(members) + 1, int)
place[list(members)] = np.arange(len(members))
first, second, scores = place[pairs[0]], place[pairs[1]], np.empty(len(pairs), np.float32)
for start in range(0, len(pairs), step := 256 if way == "tuned" else 100_000):
    batch = slice(start, start + step)
    one, other = templates[first[batch]], templates[second[batch]]
    scores[batch] = (one * other).sum(1) if way == "usual" else np.einsum("nd,nd->n", one, other)

fmr, accepted, _ = roc_curve(pairs[2], scores, drop_intermediate=False)
# faceflow and bob read the curve at an impostor's score, which is the first point with its FMR.
print(json.dumps([1 - accepted[fmr == fmr[fmr <= target][-1]][0] for target in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)]))
