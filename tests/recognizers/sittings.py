"""Faces for the recognizers' tests, prepared as the engine prepares them."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

from faceflow.datasets.synthetic import photographs
from faceflow.faces.alignment import Face, eye_distance
from faceflow.recognizers.base import TrainingSet

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Sitting:
    subject: int
    image: np.ndarray  # BGR
    eyes: np.ndarray
    landmarks: np.ndarray

    def face(self, crop):
        image = cv2.cvtColor(self.image, cv2.COLOR_BGR2RGB if crop.colour else cv2.COLOR_BGR2GRAY)
        return Face(image, self.eyes, crop, reach=20)


@cache
def generated():
    """Training faces, a gallery, and probes in the gallery's order."""
    people = [[Sitting(who, p.image, p.eyes, p.landmarks) for p in photographs(who, 4)] for who in range(40)]
    training = [sitting for person in people[:24] for sitting in person]
    return training, [person[0] for person in people[24:]], [person[1] for person in people[24:]]


def muct(real_data, role, manifest="marked.csv", most=None):
    folder = real_data / "muct"
    table = list(csv.reader((folder / "muct76-opencv.csv").read_text().splitlines()))[1:]
    marks = {row[0]: row[2:] for row in table}
    for row in [r for r in csv.DictReader((folder / manifest).read_text().splitlines()) if r["role"] == role][:most]:
        eyes = np.array([row[key] for key in ("eye1_x", "eye1_y", "eye2_x", "eye2_y")], float).reshape(2, 2)
        landmarks = np.array(marks.get(Path(row["image"]).stem, [0] * 152), float).reshape(76, 2)
        landmarks[(landmarks == 0).all(1)] = np.nan
        yield Sitting(int(row["subject"]), cv2.imread(str(folder / row["image"])), eyes, landmarks)


def training_set(recognizer, sittings):
    offsets, crops, subjects, landmarks = recognizer.training_offsets, [], [], []
    for sitting in sittings:
        face = sitting.face(recognizer.crop)
        crops.append(face.crops(offsets * eye_distance(sitting.eyes)))
        subjects += [sitting.subject] * len(offsets)
        landmarks += [face.to_crop(sitting.landmarks)] * len(offsets)
    return TrainingSet(np.concatenate(crops), np.unique(subjects, return_inverse=True)[1], np.array(landmarks))


def trained(recognizer, sittings):
    recognizer.load(recognizer.train(training_set(recognizer, sittings)))
    return recognizer


def cut(recognizer, sittings):
    return np.concatenate([sitting.face(recognizer.crop).crops() for sitting in sittings])


def enrolled(recognizer, sittings):
    """The subjects (n,) and their templates."""
    pairs = [(sitting.subject, cut(recognizer, [sitting])[0]) for sitting in sittings]
    return np.array([subject for subject, _ in pairs]), recognizer.embed(np.array([crop for _, crop in pairs]))


def recognised(recognizer, probes, gallery):
    """How many of the enrolled probes have their mate first."""
    return int((gallery[0][recognizer.distances(probes[1], gallery[1]).argmin(1)] == probes[0]).sum())


def as_file(content):
    return np.frombuffer(content, np.uint8)


def dlib_model():
    pytest.importorskip("dlib")
    package = find_spec("face_recognition_models")  # importing it needs pkg_resources
    if package is None:
        pytest.skip("face_recognition_models is not installed")
    return Path(package.origin).parent / "models" / "dlib_face_recognition_resnet_model_v1.dat"
