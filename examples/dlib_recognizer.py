"""dlib's face embedding as a faceflow recognizer. Put this file beside the experiment, and name it there:

recognizers = [{name = "dlib_recognizer:Dlib", model = "dlib_face_recognition_resnet_model_v1.dat"}]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import dlib
import numpy as np

from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.distances import euclidean


class Dlib(Recognizer):
    crop = Crop(150, 150, template=((47.5, 46.6), (100.5, 46.6)), colour=True)  # the eyes in dlib's own face chips
    file_options = ("model",)  # so the file reaches every worker, and a new one recomputes
    version = dlib.__version__
    points = 5  # 25 alignments a probe

    def __init__(self, model):
        self.model = model

    def load(self, model):
        with TemporaryDirectory() as folder:  # dlib reads only from a path
            path = Path(folder, "model.dat")
            path.write_bytes(model["model"].tobytes())
            self.network = dlib.face_recognition_model_v1(str(path))

    def embed(self, crops):
        return np.array([self.network.compute_face_descriptor(crop) for crop in crops], np.float32)

    def distances(self, probes, gallery):
        return euclidean(probes, gallery)
