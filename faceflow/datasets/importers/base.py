"""What every importer takes and gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from faceflow.datasets.manifest import EYE_COLUMNS, is_reserved
from faceflow.datasets.pairs import LIST_COLUMN

ImportedImage = dict[str, str]
AS_PUBLISHED = ("committees=single", "recognizers=[{name=sface,flip=true}]")
"""The settings of InsightFace's scripts, which align once and add the mirror image."""
WRITTEN_MARK = ".faceflow-import"
"""The file that marks a folder of images as an import's own."""


@dataclass(frozen=True)
class Options:
    """The options of `faceflow import`."""

    images: str | None = None
    train: str | None = None
    gallery: str | None = None
    probe: str | None = None
    subjects: str | None = None
    group: str | None = None
    split: str | None = None
    cameras: str | None = None
    probe_camera: str | None = None
    channels: str | None = None
    pattern: str | None = None
    join: str | None = None
    key: str | None = None


@dataclass
class Imported:
    rows: list[ImportedImage] = field(default_factory=list)
    """The manifest's rows. `image` and `landmarks` are absolute, but for the names in `images`."""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The same as columns, which a large set gives instead. `import_set` fills it from `rows`."""
    images: dict[str, bytes] = field(default_factory=dict)
    """The image files to write beside the manifest, by their names."""
    landmarks: dict[str, bytes] = field(default_factory=dict)
    """The .pts files to write beside the manifest, by the image that each belongs to."""
    pairs: pd.DataFrame | None = None
    """The pair table to write beside the manifest, where the protocol does not make all comparisons."""
    pair_suffix: str = ".csv"
    notes: list[str] = field(default_factory=list)
    """What the user should know: files that were skipped, lists that were chosen."""
    settings: list[str] = field(default_factory=list)
    """The `KEY=VALUE`s with which to run the manifest."""
    doubt: str = ""
    """Why this is hardly what the user means. OUT stands for the manifest."""


def eye_cells(coordinates: Iterable[float]) -> ImportedImage:
    """The cells for x1, y1, x2, y2, which stay empty if one of them is NaN."""
    values = [float(value) for value in coordinates]
    return dict(zip(EYE_COLUMNS, map(str, values), strict=True)) if all(value == value for value in values) else {}


def metadata(cells: Mapping[str, str], tool: str) -> ImportedImage:
    """Another tool's columns as groups. One whose name means something else in a manifest gets the tool's name."""
    taken = {name for name in cells if name == LIST_COLUMN or (name != "date" and is_reserved(name))}
    return {f"{tool}_{name}" if name in taken else name: cell for name, cell in cells.items()}
