"""EBGM's graphs and comparisons a second, and the ONNX recognizer against its model alone. One core."""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

from faceflow.faces.alignment import UNPERTURBED
from faceflow.recognizers.ebgm import EBGM
from faceflow.recognizers.onnx_model import OnnxModel
from tests.recognizers.networks import network
from tests.recognizers.sittings import as_file, generated, muct, trained

FACES = 96


def measure(data: Path | None, scratch: Path) -> list[dict]:
    cv2.setNumThreads(1)
    sittings = list(islice(muct(data, "train"), FACES)) if data else generated()[0]
    with threadpool_limits(1):
        return [*_ebgm(sittings, "MUCT" if data else "generated"), *_onnx(sittings)]


def _seconds(*jobs: Callable[[], object]) -> np.ndarray:
    """Each job's least processor time over five rounds. They take turns, so that they meet the same load."""
    times = np.empty((5, len(jobs)))
    for turn, job in np.ndindex(times.shape):
        start = time.process_time()
        jobs[job]()
        times[turn, job] = time.process_time() - start
    return times.min(0)


def _figure(work: str, unit: str, value: float, target: str, peer: str | None = None, other: float | None = None):
    return {"work": work, "unit": unit, "faceflow": value, "peer": peer, "peer_value": other, "target": target}


def _ebgm(sittings: list, faces: str) -> list[dict]:
    recognizer = trained(EBGM(), sittings)

    def build() -> np.ndarray:
        return recognizer.embed_faces([(sitting.face(recognizer.crop), UNPERTURBED) for sitting in sittings])

    probes = np.concatenate([build()] * 2)
    gallery = np.concatenate([probes] * 5)
    building, comparing = _seconds(build, lambda: recognizer.distances(probes, gallery))
    return [
        _figure(
            f"EBGM face graphs from decoded {faces} images, alignment included",
            "graphs/s",
            len(sittings) / building,
            "at least 75 (CSU 5.0, not run here: about 25)",
        ),
        _figure(
            f"EBGM comparisons, {probes.shape[1]} jets a graph",
            "pairs/s",
            len(probes) * len(gallery) / comparing,
            "none",
        ),
    ]


def _onnx(sittings: list) -> list[dict]:
    """The model has seeded weights and 0.2 G multiply-adds a face. A larger one makes the rest matter less."""
    figures, offsets = [], np.random.default_rng(0).uniform(-5, 5, (25, 2, 2))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    for batch, kind in (("n", "free batch size"), (1, "batch fixed at one")):
        content, recognizer = network(batch=batch, widths=(128, 512, 512)), OnnxModel("net.onnx", "arcface")
        recognizer.load({"model": as_file(content)})
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        faces = [(sitting.face(recognizer.crop), offsets) for sitting in sittings[:4]]
        crops = np.concatenate([face.crops(offsets) for face, _ in faces])
        ready = cv2.dnn.blobFromImages(list(crops), 1 / 127.5, mean=(127.5,) * 3)
        size = 1 if batch == 1 else recognizer.batch
        batches = np.split(ready, range(size, len(ready), size))
        whole, alone = len(crops) / _seconds(
            lambda recognizer=recognizer, faces=faces: recognizer.embed_faces(faces),
            lambda session=session, batches=batches: [session.run(None, {"picture": part}) for part in batches],
        )
        work = f"ONNX recognizer from image to template, {kind}"
        figures.append(_figure(work, "faces/s", whole, "90 % of the peer", "the model alone, on ready batches", alone))
    return figures
