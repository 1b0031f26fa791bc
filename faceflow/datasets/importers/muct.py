"""The MUCT Landmarked Face Database (Milborrow, Morkel and Nicolls, 2010), from github.com/StephenMilborrow/muct."""

import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.coordinates import read_coordinates
from faceflow.datasets.importers.base import Imported, Options, eye_cells
from faceflow.datasets.importers.finding import below, is_folder, is_image, list_files
from faceflow.datasets.landmarks import scheme_for, write_pts
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import read_table
from faceflow.errors import InputError, suggestion
from faceflow.locations import parent

LANDMARK_FILE = "muct76-opencv.csv"
CAMERAS = "abcde"
SPLITS = ("reference", "subjects")
# 76 of the 276 subjects, drawn at random once. Every documented figure on MUCT trains on these.
TRAINING_SUBJECTS = frozenset(
    re.findall(
        r"\d+",
        """001 005 006 007 008 013 014 019 020 021 022 023 024 029 031 032 036 043 048 052 054 059 063 065 066 067
        078 080 084 087 205 212 216 217 219 226 229 230 232 236 239 240 244 245 252 254 265 268 271 275 279 281
        284 285 289 291 293 297 298 402 407 408 410 412 431 433 434 435 445 448 450 603 611 621 622 624""",
    )
)
_NAME = re.compile(r"i(\d{3})([q-z])([a-e])-([fm])(\w)")  # three rows end in a digit, where g or n should stand
_POINTS = 76


class _Shot(NamedTuple):
    subject: str
    lighting: str
    camera: str

    @property
    def name(self) -> str:
        return f"i{self.subject}{self.lighting}{self.camera}"


def read(source: str, options: Options) -> Imported:
    cameras = _checked_cameras(options)
    folder = source if is_folder(source) else parent(source)
    files = list_files(folder)
    named = (_NAME.fullmatch(posixpath.splitext(posixpath.basename(path))[0]) for path in files)
    images = {
        _Shot(*name.groups()[:3]): (path, *name.groups()[3:])
        for path, name in zip(files, named, strict=True)
        if name and is_image(path)
    }
    if folder == source:
        tables = [path for path in files if posixpath.basename(path) == LANDMARK_FILE]
        if not tables:
            raise InputError(f"{source} holds no {LANDMARK_FILE}. Unpack MUCT's landmarks and images into it.")
        source = below(folder, tables[0])
    shapes = _read_shapes(source)

    if options.split:
        roles = _split(sorted(shapes), options.split, cameras, options.probe_camera)
        if missing := [shot for shot in roles if shot not in images]:
            raise InputError(
                f"{folder} lacks {len(missing)} images of this split ({name_values(shot.name for shot in missing)}). "
                f"Unpack the images of camera {' and '.join(sorted({shot.camera for shot in missing}))} there, "
                "or choose others with --cameras."
            )
    else:
        roles = {shot: "" for shot in sorted(shapes) if shot.camera in cameras and shot in images}

    imported = Imported()
    for shot, role in roles.items():
        path, sex, glasses = images[shot]
        image = below(folder, path)
        eyes = scheme_for(_POINTS).five_points(shapes[shot])[:2]
        groups = {"sex": sex, "glasses": "yes" if glasses == "g" else "no", "lighting": shot.lighting}
        row = {"image": image, "subject": shot.subject, "role": role, **eye_cells(eyes.ravel())}
        imported.rows.append(row | groups | {"camera": shot.camera})
        imported.landmarks[image] = write_pts(shapes[shot])
    return imported


def _checked_cameras(options: Options) -> str:
    if options.split not in (None, *SPLITS):
        raise InputError(f"Unknown split {options.split!r}. {suggestion(options.split or '', SPLITS)}")
    cameras = re.sub(r"[\s,]", "", (options.cameras or ("ad" if options.split else CAMERAS)).lower())
    if not cameras or set(cameras) - set(CAMERAS) or options.probe_camera not in (None, *CAMERAS):
        raise InputError("MUCT's cameras are a, b, c, d and e. Write, for example, --cameras ad --probe-camera d.")
    if options.probe_camera and not options.split:
        raise InputError("--probe-camera needs roles. Add --split reference or --split subjects.")
    return cameras


def _read_shapes(url: str) -> dict[_Shot, Array]:
    """The (76, 2) points of each photograph. The rows `ir...` are mirrored copies, which have no image."""
    columns = [f"{axis}{point:02}" for point in range(_POINTS) for axis in "xy"]
    table = read_table(url, ["name", *columns])
    table = table[~table["name"].str.startswith("ir")]
    matches = [_NAME.fullmatch(name) for name in table["name"]]
    problems = Problems(url)
    odd = table[[match is None for match in matches]]
    problems.add(odd.index, "not the name of a MUCT image", "Restore the file.", odd["name"])
    points = read_coordinates(table[columns], problems).reshape(-1, _POINTS, 2)
    problems.add(
        table.index.to_numpy()[np.isnan(points).any(axis=(1, 2))], "a coordinate is missing", "Restore the file."
    )
    problems.refuse()
    points[(points == 0).all(axis=2)] = np.nan
    return {_Shot(*match.groups()[:3]): shape for match, shape in zip(matches, points, strict=True) if match}


def _split(shots: list[_Shot], split: str, cameras: str, probe_camera: str | None) -> dict[_Shot, str]:
    """The gallery is each test subject's first lighting, seen by the first of `cameras`.

    The probe of "reference" is the last lighting by that camera. Those of "subjects" are all the other images.
    """
    lightings = defaultdict(list)
    for shot in shots:
        lightings[shot.subject].append(shot.lighting)
    probe_cameras = probe_camera or (cameras[0] if split == "reference" else cameras)
    roles = {}
    for shot in shots:
        first, last = lightings[shot.subject][0], lightings[shot.subject][-1]
        if shot.subject in TRAINING_SUBJECTS:
            if shot.camera in cameras:
                roles[shot] = "train"
        elif (shot.lighting, shot.camera) == (first, cameras[0]):
            roles[shot] = "gallery"
        elif shot.camera in probe_cameras and (shot.lighting == last or split == "subjects"):
            roles[shot] = "probe"
    return roles
