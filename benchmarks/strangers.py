"""How many real strangers are accepted, at thresholds from a run that had none. It needs what `hardening` does."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.hardening import SPLITS, deep_model, every_image, fresh_split
from benchmarks.running import figure
from faceflow import Identifier, evaluate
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

        every, verified = every_image(data, muct), []
        for seed in range(SPLITS):
            splits = {"MUCT": fresh_split(every, seed, ENROLLED, "d", strangers=True), "ORL": _orl(data, seed)}
            for faces, table in splits.items():
                closed = run(table[table["subject"].isin(table["subject"][table["role"] == "gallery"])])
                rates += [one | {"faces": faces} for one in _rates(closed.summary["results"], run(table).arrays)]
                verified += _new_pairs(closed, table) if faces == "ORL" else ()
    for (faces, recognizer, threshold), own in pd.DataFrame(rates).groupby(["faces", "recognizer", "threshold"]):
        for rate in ("strangers accepted", "mates missed"):
            yield figure(f"{faces}: {rate} by {recognizer} at the {threshold} threshold", "%", 100 * own[rate].mean())
    for (recognizer, threshold), own in pd.DataFrame(verified).groupby(["recognizer", "threshold"]):
        for rate in ("FMR", "FNMR"):
            work = f"ORL: {rate} of {recognizer} between new people at the {threshold} threshold"
            yield figure(work, "%", 100 * own[rate].mean(), target="1" * (rate == "FMR"))


def _orl(data, seed):
    """20 of its 40 subjects, enrolled with three of their ten images. All other images probe."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"image": str(data / f"orl/s{subject}/{image}.pgm"), "subject": f"s{subject}"}
        | {"role": "gallery" if place < 20 and at < 3 else "probe"}
        for place, subject in enumerate(random.permutation(40) + 1)
        for at, image in enumerate(random.permutation(10) + 1)
    )


def _new_pairs(results, table):
    """Each stranger's first image against the strangers' other images."""
    new = table[~table["subject"].isin(table["subject"][table["role"] == "gallery"])][["subject", "image"]]
    is_later = new["subject"].duplicated()
    for row in results.summary["results"]:
        app = Identifier.from_run(results.url, row["recognizer"])
        for subject in app.subjects:
            app.remove(subject)
        for subject, image in new[~is_later].to_numpy():
            app.enrol(subject, image)
        found = ((own, one) for own, image in new[is_later].to_numpy() for one in app.identify(image, candidates=20))
        same, distance = map(np.array, zip(*((own == one.subject, one.distance) for own, one in found), strict=True))
        for name, threshold in (("working", row["working"]["threshold"]), ("Identifier's", app.threshold)):
            rates = {"FMR": (distance[~same] <= threshold).mean(), "FNMR": (distance[same] > threshold).mean()}
            yield {"recognizer": row["recognizer"], "threshold": name, **rates}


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
