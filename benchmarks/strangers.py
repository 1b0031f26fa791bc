"""How many real strangers a search accepts, at thresholds from a run that had none. It needs what `hardening` does."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.hardening import SPLITS, deep_model, every_image, fresh_split
from benchmarks.running import figure
from faceflow import evaluate
from faceflow.engine.cluster import connect
from faceflow.experiment.cluster import Cluster

ENROLLED = 100


def measure(data: Path | None, scratch: Path):
    if not data or "FACEFLOW_TEST_MODELS" not in os.environ:
        return
    muct = pd.read_csv(data / "muct/marked.csv", dtype={"subject": str})
    muct["image"] = [str(data / "muct" / name) for name in muct["image"]]
    settings, rates = deep_model() | {"manifest": str(scratch / "faces.csv"), "committees": "single"}, []
    settings["recognizers"] += ["lda", {"name": "lda", "label": "lda-hard", "harden": True}]
    with connect(Cluster()) as client:

        def run(table):
            pd.concat([table, muct[muct["role"] == "train"]]).to_csv(scratch / "faces.csv", index=False)
            return evaluate(settings, scratch / "store", client)

        every = every_image(data, muct)
        for seed in range(SPLITS):
            splits = {"MUCT": fresh_split(every, seed, ENROLLED, "d", strangers=True), "ORL": _orl(data, seed)}
            for faces, table in splits.items():
                closed = run(table[table["subject"].isin(table["subject"][table["role"] == "gallery"])])
                rates += [one | {"faces": faces} for one in _rates(closed.summary["results"], run(table).arrays)]
    for (faces, recognizer, threshold), own in pd.DataFrame(rates).groupby(["faces", "recognizer", "threshold"]):
        for rate in ("strangers accepted", "mates missed"):
            yield figure(f"{faces}: {rate} by {recognizer} at the {threshold} threshold", "%", 100 * own[rate].mean())


def _orl(data, seed):
    """20 of its 40 subjects, enrolled with three of their ten images. All other images probe."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"image": str(data / f"orl/s{subject}/{image}.pgm"), "subject": f"s{subject}"}
        | {"role": "gallery" if place < 20 and at < 3 else "probe"}
        for place, subject in enumerate(random.permutation(40) + 1)
        for at, image in enumerate(random.permutation(10) + 1)
    )


def _rates(rows, arrays):
    is_mate = arrays["probe_subject"].values[:, None] == arrays["gallery_subject"].values
    for row in rows:
        distance = arrays["distance"].sel(recognizer=row["recognizer"]).values[0, 0]
        for name in ("working", "search"):
            accepted = distance <= np.float64(row[name]["threshold"])
            yield {
                "recognizer": row["recognizer"],
                "threshold": name,
                "strangers accepted": accepted[~is_mate.any(axis=1)].any(axis=1).mean(),
                "mates missed": 1 - (accepted & is_mate)[is_mate.any(axis=1)].any(axis=1).mean(),
            }
