"""The appearance model on MUCT's probes, against menpofit (FACEFLOW_TEST_MENPOFIT is the path of its python).

Both train on the 211 camera-a training images and start from the same Adaboost eyes. Neither time includes decoding.
"""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faceflow.datasets.importers import Options, import_set
from faceflow.datasets.landmarks import read_landmarks, scheme_for
from faceflow.datasets.manifest import read_manifest
from faceflow.faces.aam import portrait, shapes
from faceflow.faces.aam.model import AAM
from faceflow.faces.aam.training import train
from faceflow.faces.adaboost import Adaboost
from faceflow.faces.alignment import eye_distance
from faceflow.faces.decoding import decode
from faceflow.locations import read_bytes

PEER = Path(__file__).with_name("peers") / "menpofit_aam.py"


def _faces(table, role: str) -> tuple[np.ndarray, list, np.ndarray, np.ndarray]:
    rows = table[table["role"] == role]
    images = [decode(read_bytes(url)) for url in rows["url"]]
    marks = np.array([read_landmarks(url, images[0].shape[::-1]) for url in rows["landmarks"]])
    return rows["url"].to_numpy(str), images, marks, scheme_for(76).five_points(marks)[:, :2]


def measure(data: Path | None, scratch: Path) -> list[dict]:
    if data is None:
        return []
    manifest = str(scratch / "aam" / "muct.csv")
    import_set("muct", str(data / "muct"), manifest, Options(split="reference", cameras="a"), force=True)
    table = read_manifest(manifest).table
    training_urls, images, marks, eyes = _faces(table, "train")
    probe_urls, probes, truth, true_eyes = _faces(table, "probe")
    locations = {number: found for number, image in enumerate(probes) if (found := Adaboost().locate(image))}
    seen, detected = list(locations), np.array([found.points for found in locations.values()])

    def error(fits: np.ndarray) -> float:
        return float(np.mean(np.nanmean(np.linalg.norm(fits - truth[seen], axis=2), 1) / eye_distance(true_eyes[seen])))

    portraits = np.array([portrait.cut(*face) for face in zip(images, eyes, strict=True)])
    placed = np.array([portrait.to_portrait(*face) for face in zip(marks, eyes, strict=True)])
    with threadpool_limits(1):
        AAM(train(portraits[:8], placed[:8])).fit(probes[0], true_eyes[0])  # compiles the kernels
        start = time.process_time()
        aam = AAM(train(portraits, placed))
        trained = time.process_time()
        fits = np.array([aam.fit(probes[number], found).points for number, found in zip(seen, detected, strict=True)])
        ours = (error(fits), 1000 * (time.process_time() - trained) / len(seen), trained - start)

    peer, theirs = None, (None, None, None)
    if python := os.environ.get("FACEFLOW_TEST_MENPOFIT"):
        whole = [portrait.to_image(*face) for face in zip(shapes.complete(placed), eyes, strict=True)]
        given, answer = scratch / "aam" / "faces.npz", scratch / "aam" / "fits.npz"
        training = {"training_images": training_urls, "training_points": whole}
        np.savez(given, **training, probe_images=probe_urls[seen], probe_eyes=detected)
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
        subprocess.run([python, "-W", "ignore", PEER, given, answer], check=True, env=one_thread)
        with np.load(answer) as got:
            milliseconds = 1000 * float(got["fitting_seconds"]) / len(seen)
            peer, theirs = "menpofit", (error(got["fits"]), milliseconds, float(got["training_seconds"]))
    figures = (
        (f"AAM mean point error on {len(seen)} probes", "eye distances", "at most 0.037"),
        ("AAM fit", "ms", "4 times"),
        (f"AAM training on {len(images)} images", "s", "none"),
    )
    return [
        {"work": work, "unit": unit, "faceflow": value, "peer": peer, "peer_value": peer_value, "target": target}
        for (work, unit, target), value, peer_value in zip(figures, ours, theirs, strict=True)
    ]
