"""Eyes from Adaboost cascades: a face, then an eye in each of two regions of its box."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from faceflow.arrays import Pixels
from faceflow.faces.locator import Location, Locator


@cache
def _cascade(name: str) -> cv2.CascadeClassifier:
    return cv2.CascadeClassifier(str(Path(cv2.data.haarcascades, f"haarcascade_{name}.xml")))


class Adaboost(Locator):
    def locate(self, image: Pixels) -> Location | None:
        factor = min(1, 160 / min(image.shape))
        small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        boxes = _cascade("frontalface_alt2").detectMultiScale(small, 1.15, 2, minSize=(36, 36))
        if not len(boxes):
            return None
        x, y, size, _ = max(boxes, key=lambda box: box[2]) / factor
        points, guessed = [], 0
        for usual in (0.31, 0.69):
            left, top = int(x + (usual - 0.2) * size), int(y + 0.2 * size)
            region = image[top : top + int(0.4 * size), left : left + int(0.4 * size)]
            eyes = _cascade("eye").detectMultiScale(cv2.resize(region, (64, 64)), 1.1, 2)
            guessed += not len(eyes)
            centre = (eyes[0, :2] + eyes[0, 2:] / 2) / 64 if len(eyes) else np.array([0.5, 0.48])
            points.append((left, top) + centre * len(region) - 0.5)
        return Location(np.array(points), len(boxes), guessed)
