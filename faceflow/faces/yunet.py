"""Five points from a YuNet model file, through OpenCV's FaceDetectorYN.

Its points depend on a face's size and on its place among the network's cells. So a reduced copy only finds the faces,
and each is then looked at in small windows, at its best sizes and places, as it is and mirrored.
Every constant here was chosen on MUCT's training subjects and IMM.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.alignment import MIRRORED, Crop, Face
from faceflow.faces.locator import Location, Locator
from faceflow.faces.reduction import Reduced
from faceflow.faces.sightings import TURNS, Sighting, location, merged, turned_back

LONGEST_SIDES = (320, 640, 2048)  # of the copies that are searched in turn
SURELY_SEEN = 16  # pixels: a search misses few faces of this size
WORTH_A_LOOK = 0.5  # a score in the reduced copy
WINDOW = 160  # its middle is a corner of four cells, near which the points are best
LOOKS = ((78, 0), (88, 4), (52, 0))  # the face's side in the window, and how far below the middle it lies
# YuNet also fires on a turned face, with upright points and a lower score.
SURELY_UPRIGHT = 0.92  # a face with a lower score is also looked at turned
DOUBTFUL = 0.87  # below this even its box may be wrong, so the whole of the smallest copy is turned
TURN_PENALTY = 0.01  # a clear face scores about 0.03 more the right way up, but a covered one much the same
_MIDDLE = (WINDOW - 1) / 2
_WINDOW_CROP = Crop(WINDOW, WINDOW, ((_MIDDLE, _MIDDLE), (_MIDDLE + 1, _MIDDLE)), colour=True)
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
            settings = model["model"], np.empty(0, np.uint8), (WINDOW, WINDOW), min(self.confidence, WORTH_A_LOOK)
            # One is for windows alone, because a change of size costs as much as a look.
            self._finder, self._looker = (cv2.FaceDetectorYN.create("onnx", *settings) for _ in range(2))
            self._detect(self._looker, np.zeros(_WINDOW_CROP.shape, np.uint8))
        except cv2.error as error:
            raise InputError(
                f"OpenCV cannot run {self.model} as a YuNet model. Give the whole ONNX file (not a Git LFS pointer) "
                "of face_detection_yunet_2023mar or a later release."
            ) from error
        finally:
            cv2.utils.logging.setLogLevel(level)

    def locate(self, image: Pixels) -> Location | None:
        faces: list[Sighting] = []
        longest = max(image.shape[:2])
        for side in LONGEST_SIDES:
            copy = Reduced(image, side / longest)
            seen = list(self._search(image, copy, 0, known=faces))
            faces = merged(faces, [face for face, counts in seen if counts])
            if side == LONGEST_SIDES[0] and min((face.strength for face in faces), default=0) < DOUBTFUL:
                faces = self._with_turned(image, copy, TURNS, faces)
            else:
                turns = {turn for face, _ in seen for turn in self._better_turns(image, face)}
                faces = self._with_turned(image, copy, sorted(turns), faces)
            # A face that this copy hides is small, and so loses to a prominent one.
            if side >= longest or any(face.prominence(image.shape) >= SURELY_SEEN * longest / side for face in faces):
                break
        if not faces and longest > LONGEST_SIDES[0]:
            faces = self._with_turned(image, Reduced(image, LONGEST_SIDES[1] / longest), TURNS, faces)
        return location(sorted(faces, key=lambda face: -face.prominence(image.shape)), len(faces))

    def _with_turned(self, image: Pixels, copy: Reduced, turns: Sequence[int], faces: list[Sighting]) -> list[Sighting]:
        for turn in turns:
            faces = merged(faces, [face for face, counts in self._search(image, copy, turn, known=[]) if counts])
        return faces

    def _search(
        self, image: Pixels, copy: Reduced, turn: int, known: list[Sighting]
    ) -> Iterator[tuple[Sighting, bool]]:
        """Each new face in the turned picture, and whether it counts."""
        found = self._detect(self._finder, np.rot90(copy.image, turn))
        turned, penalty = np.ascontiguousarray(np.rot90(image, turn)) if found else image, TURN_PENALTY * (turn > 0)
        for face in found:
            face = _moved(face, lambda at: copy.to_original(turned_back(at, turn, copy.image.shape)), copy.step.mean())
            if not any(map(face.overlaps, known)):
                close = self._refined(turned, _moved(face, lambda at: turned_back(at, -turn % 4, turned.shape)))
                close = _moved(close, lambda at: turned_back(at, turn, image.shape))
                counts = max(face.strength, close.strength) - penalty >= self.confidence
                yield replace(close, strength=close.strength - penalty), counts

    def _better_turns(self, image: Pixels, face: Sighting) -> list[int]:
        if face.strength >= SURELY_UPRIGHT:
            return []
        looks = {turn: self._look(image, face, *LOOKS[0], turn=turn) for turn in TURNS}
        return [turn for turn, look in looks.items() if look and look.strength > face.strength]

    def _refined(self, image: Pixels, face: Sighting) -> Sighting:
        """The mean of the looks, each centred by those before it. If the first shows nothing, the face as it is."""
        looks: list[Sighting] = []
        for (side, drop), mirrored in product(LOOKS, (False, True)):
            if look := self._look(image, face, side, drop, mirrored):
                looks.append(look)
                fields = ("points", "centre", "side", "strength")
                face = Sighting(*(np.mean([getattr(one, name) for one in looks], axis=0) for name in fields))
            elif not looks:
                break
        return face

    def _look(
        self, image: Pixels, face: Sighting, side: int, drop: int, mirrored: bool = False, turn: int = 0
    ) -> Sighting | None:
        """The face as a window around it shows it, at that side."""
        step = face.side / side
        middle = face.centre - (0, drop * step)
        window = Face(image, middle + np.array([(0, 0), (step, 0)]), _WINDOW_CROP).crops()[0]
        across = -1 if mirrored else 1
        for seen in self._detect(self._looker, np.rot90(window[:, ::across], turn)):
            if np.linalg.norm(seen.centre - _MIDDLE) < side / 3 and 0.6 < seen.side / side < 1.6:
                break
        else:
            return None
        seen, scale = replace(seen, points=seen.points[MIRRORED]) if mirrored else seen, (across * step, step)
        return _moved(seen, lambda at: middle + (turned_back(at, turn, window.shape) - _MIDDLE) * scale, step)

    def _detect(self, detector: cv2.FaceDetectorYN, picture: Pixels) -> list[Sighting]:
        """The strongest first."""
        with self._lock:
            detector.setInputSize(picture.shape[1::-1])
            rows: Array | None = detector.detect(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1]
        return [
            Sighting(row[4:14].reshape(5, 2), row[:2] + row[2:4] / 2, np.sqrt(row[2] * row[3]), row[14])
            for row in ([] if rows is None else rows.astype(float))
        ]


def _moved(face: Sighting, move: Callable[[Array], Array], zoom: float = 1.0) -> Sighting:
    return replace(face, points=move(face.points), centre=move(face.centre), side=face.side * zoom)
