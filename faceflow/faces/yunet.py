"""Five points from a YuNet model file, through OpenCV's FaceDetectorYN."""

import threading
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.locator import Location, Locator
from faceflow.faces.reduction import Reduced
from faceflow.faces.sightings import TURNS, Sighting, location, merged, turned_back

CANVAS = 640  # every search has this one input size, so a model exported with it fixed works too
LONGEST_SIDES = (320, 640)  # searched in turn: the first suits a portrait, the second a distant face
# YuNet also fires on a turned face, with upright points and a lower score. Chosen on MUCT's training subjects and IMM:
SURELY_UPRIGHT = 0.92  # a face with a lower score is also sought in the turned picture
TURN_PENALTY = 0.025  # a clear face scores over 0.03 more the right way up, but a masked one up to 0.02 less
_ERRORS_ONLY = 2


class YuNet(Locator):
    """`model` names the ONNX file. A face counts from `confidence` up."""

    colour = True
    file_options = ("model",)
    version = cv2.__version__

    def __init__(self, model: str = "face_detection_yunet_2023mar.onnx", confidence: float = 0.8) -> None:
        if not model:
            raise ValueError("model must be the path or URL of an ONNX file.")
        if not isinstance(confidence, float) or not 0 < confidence < 1:
            raise ValueError("confidence must be a number between 0 and 1.")
        self.model, self.confidence = model, confidence

    def load(self, model: Arrays) -> None:
        self._lock = threading.Lock()
        level = cv2.utils.logging.setLogLevel(_ERRORS_ONLY)  # OpenCV 5 warns about its own default target
        try:
            no_config, size = np.empty(0, np.uint8), (CANVAS, CANVAS)
            self._detector = cv2.FaceDetectorYN.create("onnx", model["model"], no_config, size, self.confidence)
            self._detect(np.zeros((CANVAS, CANVAS, 3), np.uint8))
        except cv2.error as error:
            raise InputError(
                f"OpenCV cannot run {self.model} as a YuNet model. Give the whole ONNX file (not a Git LFS pointer) "
                "of face_detection_yunet_2023mar or a later release."
            ) from error
        finally:
            cv2.utils.logging.setLogLevel(level)

    def locate(self, image: Pixels) -> Location | None:
        for side in LONGEST_SIDES:
            copy = Reduced(image, side / max(image.shape[:2]))
            faces = self._search(copy, [0])[0]
            if not faces or min(face.strength for face in faces) < SURELY_UPRIGHT:
                for turn in self._likely_turns(copy, faces):
                    faces = merged(faces, self._search(copy, [turn])[turn])
            if faces:
                return location(sorted(faces, key=lambda face: -face.prominence(image.shape)), len(faces))
            if copy.image.shape == image.shape:
                break
        return None

    def _likely_turns(self, copy: Reduced, upright: list[Sighting]) -> Sequence[int]:
        """One pass scouts all turns of a small copy. Its points are not kept, since the tiles disturb each other's."""
        if max(copy.image.shape) > CANVAS // 2:
            return TURNS
        scouted = self._search(copy, TURNS)
        best = reduce(merged, scouted.values(), upright)
        return [turn for turn in TURNS if any(face in best for face in scouted[turn])]

    def _search(self, copy: Reduced, turns: Sequence[int]) -> dict[int, list[Sighting]]:
        """The faces at each turn, in one pass: several turns take a quarter of the canvas each."""
        canvas = np.zeros((CANVAS, CANVAS, 3), np.uint8)
        corners = np.array([(0, 0), (1, 0), (0, 1)][: len(turns)]) * CANVAS // 2
        sizes = []
        for turn, (left, top) in zip(turns, corners, strict=True):
            tile = np.rot90(copy.image, turn)[..., ::-1]  # YuNet takes BGR
            canvas[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
            sizes.append(tile.shape[1::-1])
        found: dict[int, list[Sighting]] = {turn: [] for turn in turns}
        for face in self._detect(canvas).astype(float):
            centre = face[:2] + face[2:4] / 2
            nearest = np.linalg.norm(np.clip(centre, corners, corners + sizes) - centre, axis=1).argmin()
            turn, points = turns[nearest], np.vstack([face[4:14].reshape(5, 2), centre]) - corners[nearest]
            points = copy.to_original(turned_back(points, turn, copy.image.shape))
            side = np.sqrt(face[2] * face[3] * copy.step.prod())
            if not turn or face[14] - TURN_PENALTY >= self.confidence:
                found[turn].append(Sighting(points[:5], points[5], side, face[14] - TURN_PENALTY * (turn > 0)))
        return found

    def _detect(self, canvas: Pixels) -> Array:
        """(faces, 15): the box, five points in faceflow's order, and the score."""
        with self._lock:
            faces: Array | None = self._detector.detect(canvas)[1]
        return np.empty((0, 15)) if faces is None else faces
