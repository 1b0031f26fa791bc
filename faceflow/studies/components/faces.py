"""Faces with their landmarks, and the regions that are cut from them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces import regions
from faceflow.faces.alignment import as_complex, as_points
from faceflow.faces.regions import Region
from faceflow.studies.images import Images
from faceflow.studies.shots import Shots, as_reasons
from faceflow.studies.versions import code_version

GREY, CONTRAST = 128, 45  # a stimulus's background, and its grey levels to a standard deviation


@dataclass(frozen=True)
class Faces:
    """Of some of the manifest's rows."""

    rows: Array
    points: Array  # (n, 5, 2) eyes, nose tip and mouth corners; NaN where unknown
    landmarks: Array  # (n, points, 2); NaN where unknown
    failures: Array  # why the face cannot be used, or b""

    @property
    def usable(self) -> Array:
        return np.flatnonzero(self.failures == b"")

    def take(self, places: Array) -> "Faces":
        return Faces(*(getattr(self, field.name)[places] for field in fields(self)))

    def failing(self, places: Array, reasons: Array) -> "Faces":
        """With those `reasons` for the faces at `places` that had not failed."""
        failures = self.failures.astype(np.result_type(self.failures, reasons))
        failures[places] = np.where(failures[places] == b"", reasons, failures[places])
        return replace(self, failures=failures)

    def keys(self, images: Images) -> Array:
        return images.keys(self.rows, self.points, self.landmarks)

    @staticmethod
    def join(parts: Sequence["Faces"]) -> "Faces":
        return Faces(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Faces)))


@dataclass(frozen=True, eq=False)
class Layout:
    """The regions under study, each with its size. With a `mean_shape`, every face takes its hulls from that."""

    regions: tuple[Region, ...]
    mean_shape: Array | None
    standardise: bool
    parents: tuple[Block, ...] = ()  # what other people's faces add to a hull: the appearance model, the mean shape

    @property
    def fingerprint(self) -> str:
        return fingerprint(
            code_version(), [*map(astuple, self.regions)], self.mean_shape, self.standardise, self.parents
        )

    @property
    def sizes(self) -> list[tuple[int, int]]:
        return [region.size for region in self.regions if region.size]

    def outline(self, case: int, landmarks: Array, eyes: Array) -> Array:
        shape = regions.in_eyes_frame(landmarks, eyes) if self.mean_shape is None else self.mean_shape
        return self.regions[case].outline(shape)

    def cut(self, image: Pixels, landmarks: Array, eyes: Array) -> list[Array]:
        """Each region's (pixels,), NaN outside its hull."""
        cuts = [
            regions.cut(image, eyes, self.outline(case, landmarks, eyes), size).ravel()
            for case, size in enumerate(self.sizes)
        ]
        return [regions.standardise(cut) for cut in cuts] if self.standardise else cuts

    def stimuli(self, cuts: Sequence[Array]) -> Pixels:
        """(cases, faces, height, width): each case's `cuts` (faces, pixels) as a picture, centred on grey."""
        most_width, most_height = np.max(self.sizes, axis=0)
        pictures = np.full((len(cuts), len(cuts[0]), most_height, most_width), GREY, np.uint8)
        for shown, cut, (width, height) in zip(pictures, cuts, self.sizes, strict=True):
            levels = GREY + CONTRAST * cut.astype(np.float32) if self.standardise else cut
            top, left = (most_height - height) // 2, (most_width - width) // 2
            levels = np.rint(np.nan_to_num(levels, nan=GREY)).clip(0, 255)
            shown[:, top : top + height, left : left + width] = levels.reshape(-1, height, width)
        return pictures


def mean_shape(faces: Faces) -> Array:
    """(points,) complex: the median landmarks in the eyes' frame, which a few wrong files do not move."""
    eyes = as_complex(faces.points[:, :2])
    shapes = (as_complex(faces.landmarks) - eyes[:, :1]) / np.diff(eyes)
    seen = ~np.isnan(shapes).all(axis=0)
    typical = np.full(shapes.shape[1], np.nan, complex)
    typical[seen] = np.nanmedian(shapes[:, seen].real, axis=0) + 1j * np.nanmedian(shapes[:, seen].imag, axis=0)
    return typical


def keep_mean_shape(run: Run, images: Images, faces: Faces, shape: Array) -> Block:
    """A block that names the people in the mean `shape` of `faces`, so that erasing one reaches all it bounds."""
    subjects, arrays = sorted({*images.subjects[faces.rows]}), {"shape": as_points(shape)}
    return run.compute("mean-shape", [Job(fingerprint(arrays, subjects), Call(dict, (arrays,)), subjects)], True)[0]


def cut_regions(run: Run, images: Images, layout: Layout, faces: Faces) -> tuple[Faces, list[Array]]:
    """The faces with any new failures, and for each case (faces, pixels) float16: NaN outside a hull or if failed."""
    places = faces.usable
    usable = faces.take(places)

    def job(key: str, part: Array) -> Job:
        some = usable.take(part)
        call = Call(_cut, (layout, images.shots(some.rows, some.points), some.landmarks))
        return Job(key, call, images.subjects[some.rows].tolist(), layout.parents)

    found = run.per_item("regions", layout.fingerprint, usable.keys(images), job, (128, 1024))
    cuts = np.full((len(faces.rows), found["cuts"].shape[1]), np.nan, np.float16)
    cuts[places] = found["cuts"]
    ends = np.cumsum([width * height for width, height in layout.sizes])
    return faces.failing(places, found["failures"]), np.split(cuts, ends[:-1], axis=1)


def _cut(layout: Layout, shots: Shots, landmarks: Array) -> Arrays:
    cuts = np.full((len(shots), sum(width * height for width, height in layout.sizes)), np.nan, np.float16)
    failures = [""] * len(shots)
    for row, image in enumerate(shots.images()):
        try:
            cuts[row] = np.concatenate(layout.cut(image, landmarks[row], shots.points[row]))
        except ImageError as error:
            failures[row] = str(error)
    return {"cuts": cuts, "failures": as_reasons(failures)}
