"""Recognizers as a user would write them."""

import numpy as np

from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Matcher, Recognizer

SMALL = Crop(24, 28, template=((6, 9), (17, 9)))


class Thumbnails(Recognizer):
    crop = SMALL

    def embed(self, crops):
        rows = crops.reshape(len(crops), -1).astype(np.float32)
        rows -= rows.mean(1, keepdims=True)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


class Vendor(Matcher):
    crop = SMALL

    def score(self, probe, gallery):
        first, second = probe - probe.mean(), gallery - gallery.mean()
        return float((first * second).sum() / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-6))
