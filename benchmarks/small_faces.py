"""PCA on a small crop, so that a million gallery images fit an ordinary disk."""

from faceflow.faces.alignment import Crop
from faceflow.recognizers.pca import PCA


class SmallPCA(PCA):
    crop = Crop(20, 24, template=((5, 7), (15, 7)))
