"""A NumPy file with an embedding for each of a manifest's rows."""

import hashlib
import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.text import read_input, readable
from faceflow.errors import InputError
from faceflow.locations import is_url, without_query

MOST_NUMBERS = 65_536  # in one embedding
MOST_REMOTE_BYTES = 4 * 2**30  # a local file is read a piece at a time, and has no limit
_PIECE_BYTES = 2**25


class EmbeddingFile:
    def __init__(self, url: str, manifest: Manifest) -> None:
        self.url = url
        self._content = read_input(url, MOST_REMOTE_BYTES) if is_url(url) else None
        array, rows = self._open(), len(manifest.table)
        if array.dtype.kind not in "fiu" or np.squeeze(array[:1]).ndim != 1 or array[:1].size > MOST_NUMBERS:
            raise InputError(
                f"{url} holds {array.dtype.name} of the shape {array.shape}. "
                f"Save numbers of the shape (images, 2 to {MOST_NUMBERS:,})."
            )
        if len(array) != rows:
            raise InputError(
                f"{url} has {len(array):,} embeddings, and {manifest.url} has {rows:,} rows. "
                "Save one for each row, in its order; a row of NaN stands for a face that failed."
            )
        self.length = int(array[0].size)

    def _open(self) -> Array:
        with readable(self.url):
            try:
                array = np.load(self.url, "r") if self._content is None else np.load(io.BytesIO(self._content))
            except (ValueError, EOFError):
                array = None
        if not isinstance(array, np.ndarray) or not array.ndim:
            raise InputError(f"{self.url} is not a whole .npy file of numbers. Save one array with numpy.save.")
        return array

    def pieces(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        """The embeddings of rising `rows`, as float32. The file is mapped anew for each piece, to free the last."""
        step, held = _PIECE_BYTES // (4 * self.length), None if self._content is None else self._open()
        starts = np.unique(rows.searchsorted(np.arange(0, rows.max(initial=0) + step + 1, step))).tolist()
        for part in map(slice, starts, starts[1:]):
            array, own = self._open() if held is None else held, rows[part]
            piece = array[own[0] : own[-1] + 1] if own[-1] - own[0] < len(own) else array[own]
            with np.errstate(over="ignore"):
                yield part, np.ascontiguousarray(piece, np.float32).reshape(len(own), -1)

    def record(self) -> dict[str, str]:
        """What a summary says of it."""
        return {"file": Path(without_query(self.url)).name, "sha256": self.sha256}

    @cached_property
    def sha256(self) -> str:
        with Path(self.url).open("rb") if self._content is None else io.BytesIO(self._content) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
