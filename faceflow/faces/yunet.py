"""Five points from a YuNet model file, through OpenCV's FaceDetectorYN."""

import threading

import cv2
import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.locator import Location, Locator
from faceflow.faces.reduction import Reduced

CANVAS = 640  # every search has this one input size, so a model exported with it fixed works too
LONGEST_SIDES = (320, 640)  # searched in turn: the first suits a portrait, the second a distant face
_ERRORS_ONLY = 2


class YuNet(Locator):
    """`model` names the ONNX file. A face counts from `confidence` up."""

    colour = True
    file_options = ("model",)
    version = cv2.__version__

    def __init__(self, model: str, confidence: float = 0.8) -> None:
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
            self._detect(np.zeros((1, 1, 3), np.uint8))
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
            faces = self._detect(copy.image)
            if len(faces):
                largest = faces[np.argmax(faces[:, 2] * faces[:, 3])]
                return Location(copy.to_original(largest[4:14].reshape(5, 2).astype(float)), len(faces))
            if copy.image.shape == image.shape:
                break
        return None

    def _detect(self, image: Pixels) -> Array:
        """(faces, 15): the box, five points in faceflow's order, and the score."""
        canvas = np.zeros((CANVAS, CANVAS, 3), np.uint8)
        canvas[: image.shape[0], : image.shape[1]] = image[..., ::-1]  # YuNet takes BGR
        with self._lock:
            faces: Array | None = self._detector.detect(canvas)[1]
        return np.empty((0, 15)) if faces is None else faces
