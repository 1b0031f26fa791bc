"""Eye location on 3-megapixel portraits against OpenCV's cascades at full size, the face generator, and YuNet.

YuNet is measured where FACEFLOW_TEST_MODELS names a folder with its file, and the data has muct/ and orl/.
"""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2

from benchmarks import yunet
from faceflow.datasets.synthetic import files, photographs
from faceflow.faces.adaboost import Adaboost
from faceflow.faces.yunet import YuNet


def _plain_locator() -> Callable:
    faces, eyes = (
        cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_{name}.xml") for name in ("frontalface_alt2", "eye")
    )

    def locate(image):
        smallest = (min(image.shape) // 6,) * 2  # as in faceflow's first search
        for x, y, side, _ in faces.detectMultiScale(image, 1.15, 3, minSize=smallest)[:1]:
            return eyes.detectMultiScale(image[y : y + side * 3 // 5, x : x + side], 1.15, 3, minSize=(side // 7,) * 2)
        return None

    return locate


def _rate(locate: Callable, images: Sequence) -> float:
    locate(images[0])
    started = time.perf_counter()
    for image in images:
        locate(image)
    return len(images) / (time.perf_counter() - started)


def measure(data: Path | None, scratch: Path) -> list[dict]:
    cv2.setNumThreads(1)
    if data is None:
        small = [next(photographs(subject, 1, size=(480, 640))).image[..., 1] for subject in range(30)]
    else:
        small = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(data.glob("muct/jpg/*a-*"))[::25]]
    images = [cv2.resize(image, None, fx=3, fy=3) for image in small]
    started = time.perf_counter()
    pictures = sum(name.endswith(".jpg") for name, _ in files(100, 3))
    drawing = pictures / (time.perf_counter() - started)
    model = Path(os.environ.get("FACEFLOW_TEST_MODELS", "")) / YuNet().model
    return [
        {
            "work": "Find the eyes in a decoded 2.8-megapixel portrait, one core",
            "unit": "images/s",
            "faceflow": _rate(Adaboost().locate, images),
            "peer": "OpenCV's cascades on the whole image",
            "peer_value": _rate(_plain_locator(), images),
            "target": "3 times",
        },
        {
            "work": "Generate a 180 x 240 face as JPEG with landmarks, one core",
            "unit": "images/s",
            "faceflow": drawing,
            "peer": None,
            "peer_value": None,
            "target": "200",
        },
        *(yunet.rows(data, model) if data and model.is_file() else ()),
    ]
