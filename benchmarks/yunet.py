"""faceflow's YuNet beside OpenCV's FaceDetectorYN on the whole image: a part of the topic `eyes`."""

import time

import cv2
import numpy as np
import pandas as pd

from benchmarks.sets import EYES
from faceflow.faces.yunet import YuNet

SAME_FACE = 0.5  # eye distances: a larger error is a miss


def plain_detector(model):
    detector = cv2.FaceDetectorYN.create(str(model), "", (320, 320), YuNet().confidence)

    def locate(image):
        detector.setInputSize(image.shape[1::-1])
        faces = detector.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]
        return None if faces is None else faces[0, 4:8].reshape(2, 2)

    return locate


def own_detector(model):
    locator = YuNet()
    locator.load({"model": np.fromfile(model, np.uint8)})
    return lambda image: found.points[:2] if (found := locator.locate(image)) else None


def portraits(data, role, every=1):
    table = pd.read_csv(data / "muct" / "marked.csv").query("role == @role")[::every]
    images = (cv2.imread(str(data / "muct" / name), cv2.IMREAD_COLOR_RGB) for name in table["image"])
    return list(zip(images, table[EYES].to_numpy().reshape(-1, 2, 2), strict=True))


def _resized(image, eyes, zoom):
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=how), (eyes + 0.5) * zoom - 0.5


def tight(image, eyes, apart=35):
    """Framed as ArcFace's crops are, which have 112 pixels with the eyes 35 apart."""
    image, eyes = _resized(image, eyes, apart / np.linalg.norm(eyes[1] - eyes[0]))
    left, top = corner = np.maximum(eyes.mean(0) - apart * np.array([1.6, 1.47]), 0).astype(int)
    side = round(3.2 * apart)
    return image[top : top + side, left : left + side], eyes - corner


def distant(image, eyes, apart):
    """Somewhere in a 1080p frame of blurred noise."""
    random = np.random.default_rng(int(eyes.sum()))
    image, eyes = _resized(image, eyes, apart / np.linalg.norm(eyes[1] - eyes[0]))
    frame = cv2.resize(random.integers(40, 200, (27, 48, 3), np.uint8), (1920, 1080))
    left, top = corner = random.integers(0, np.subtract((1920, 1080), image.shape[1::-1]))
    frame[top : top + len(image), left : left + image.shape[1]] = image
    return frame, eyes + corner


def score(locate, pictures):
    """By unit. Without marks, only misses count."""
    errors, count, missed, seconds = [], 0, 0, 0.0
    for image, eyes in pictures:
        started = time.process_time()
        found = locate(image)
        count, seconds = count + 1, seconds + time.process_time() - started
        if found is None:
            missed += 1
        elif eyes is not None:
            errors.append(np.linalg.norm(found - eyes, axis=1).mean() / np.linalg.norm(eyes[1] - eyes[0]))
    right = [error for error in errors if error < SAME_FACE]
    figures = {f"misses of {count}": missed + len(errors) - len(right), "CPU ms": 1000 * seconds / count}
    return figures | ({"% eye error": 100 * np.mean(right)} if right else {})


def conditions(data):
    """None has a subject on whom the constants were chosen."""
    faces = portraits(data, "probe")
    crops = [path for path in sorted(data.glob("orl/*/*")) if int(path.parent.name[1:]) > 10]
    yield "portraits, 480 x 640", lambda: faces
    yield "portraits, 1440 x 1920", lambda: (_resized(*face, 3) for face in faces[::4])
    yield "crops, 112 x 112", lambda: (tight(*face) for face in faces)
    yield "crops, 48 x 48", lambda: (tight(*face, 15) for face in faces)
    yield "ORL, 92 x 112", lambda: ((cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), None) for path in crops)
    for apart in (32, 16, 8):
        yield f"1080p, eyes {apart} pixels apart", lambda apart=apart: (distant(*face, apart) for face in faces[::4])


def rows(data, model):
    detectors = own_detector(model), plain_detector(model)
    for name, pictures in conditions(data):
        own, plain = (score(locate, pictures()) for locate in detectors)
        for unit in own:
            sides = {"faceflow": own[unit], "peer": "FaceDetectorYN at full size", "peer_value": plain[unit]}
            yield {"work": f"YuNet on {name}", "unit": unit, **sides, "target": None}
