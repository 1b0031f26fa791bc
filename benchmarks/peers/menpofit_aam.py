"""menpofit's holistic AAM on the faces that benchmarks/aam.py hands over. It runs in an environment of its own:

uv venv --python 3.11 ENV
uv pip install --python ENV menpofit==0.7.1 numpy==1.23.5 scipy==1.10.1 pillow==9.5 "setuptools<81" \
    "opencv-python-headless<4.9"
"""

import sys
import time

import menpo.io
import numpy as np
from menpo.feature import igo
from menpo.shape import PointCloud
from menpo.transform import AlignmentSimilarity
from menpofit.aam import AlternatingInverseCompositional, HolisticAAM, LucasKanadeAAMFitter

PUPILS = [31, 36]


def read(path):
    return menpo.io.import_image(str(path), landmark_resolver=None).as_greyscale()


def main(faces_file, fits_file):
    faces = np.load(faces_file)
    training = []
    for path, points in zip(faces["training_images"], faces["training_points"], strict=True):
        image = read(path)
        image.landmarks["face"] = PointCloud(points[:, ::-1])  # menpo's points are (y, x)
        training.append(image.crop_to_landmarks_proportion(0.3))
    start = time.process_time()
    aam = HolisticAAM(training, group="face", holistic_features=igo, diagonal=150, scales=(0.5, 1.0))
    fitter = LucasKanadeAAMFitter(aam, AlternatingInverseCompositional, n_shape=[5, 20], n_appearance=[30, 150])
    training_seconds, fitting_seconds, fits = time.process_time() - start, 0.0, []
    mean = aam.reference_shape
    for path, eyes in zip(faces["probe_images"], faces["probe_eyes"], strict=True):
        image = read(path)
        image.landmarks["start"] = AlignmentSimilarity(
            PointCloud(mean.points[PUPILS]), PointCloud(eyes[:, ::-1])
        ).apply(mean)
        start = time.process_time()
        image, back = image.crop_to_landmarks_proportion(0.3, group="start", return_transform=True)
        fitted = fitter.fit_from_shape(image, image.landmarks["start"], max_iters=20).final_shape
        fitting_seconds += time.process_time() - start
        fits.append(back.apply(fitted).points[:, ::-1])
    np.savez(fits_file, fits=fits, training_seconds=training_seconds, fitting_seconds=fitting_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
