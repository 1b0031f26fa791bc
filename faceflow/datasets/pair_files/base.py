"""What the reader of every format gives."""

import unicodedata
from dataclasses import dataclass, field

import pandas as pd

from faceflow.arrays import Array


@dataclass(frozen=True)
class PairFile:
    images: Array  # (n, 2) int32 rows of the manifest
    rows: pd.Index  # each pair's number in the file
    same: Array | None = None  # where the file labels its pairs
    fold: Array | None = None  # from 0, where the file or its format's custom gives folds
    groups: dict[str, Array] = field(default_factory=dict)  # what the file says of each row of the manifest


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")
