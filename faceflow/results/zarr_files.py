"""A run's datasets as zarr files, and back."""

import warnings
from collections import UserDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore


def dataset_files(name: str, dataset: xr.Dataset) -> dict[str, bytes]:
    """The files of NAME.zarr, which `xarray.open_zarr` opens."""
    memory = MemoryStore(buffers := {})  # type: ignore[var-annotated]
    encoding = {}
    for key, variable in dataset.variables.items():
        chunks = _chunks(variable.shape, max(variable.dtype.itemsize, 32 * (variable.dtype.kind in "OUT")))
        encoding[key] = {"compressors": [ZstdCodec(level=1), Crc32cCodec()]} | ({"chunks": chunks} if chunks else {})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # optional for readers, and it spares them a warning
        _with_text(dataset).to_zarr(memory, mode="w", zarr_format=3, encoding=encoding, write_empty_chunks=True)
    return {f"{name}.zarr/{key}": buffer.to_bytes() for key, buffer in buffers.items()}


def _with_text(dataset: xr.Dataset) -> xr.Dataset:
    """Strings of variable length, the one kind that zarr 3 specifies. An empty array would pass for floats."""
    texts = {name: variable for name, variable in dataset.variables.items() if variable.dtype.kind in "OU"}
    kind = np.dtypes.StringDType()
    changed = {name: (variable.dims, variable.values.astype(kind), variable.attrs) for name, variable in texts.items()}
    plain = dataset.drop_vars(list(texts))
    coords = {name: changed.pop(name) for name in texts if name in dataset.coords}
    return plain.assign_coords(xr.Coordinates(coords, indexes={})).assign(changed)


def _chunks(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    """Whole trailing axes, up to 16 MB."""
    room, chunks = 2**24 // item_bytes, []
    for size in reversed(shape):
        chunks.append(max(min(size, room), 1))
        room //= chunks[-1]
    return tuple(reversed(chunks))


class _Buffers(UserDict[str, Any]):
    """Files as zarr takes them. Each is asked for only when zarr needs it."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        super().__init__(dict.fromkeys(files))
        self._files = files

    def __getitem__(self, name: str) -> Any:
        return default_buffer_prototype().buffer.from_bytes(self._files[name])


def decode_dataset(files: Mapping[str, bytes]) -> xr.Dataset:
    return lazy_dataset(files).load()


def lazy_dataset(files: Mapping[str, bytes]) -> xr.Dataset:
    """Text is read at once, and of the numbers only the chunks that are used."""
    memory = MemoryStore(_Buffers(files), read_only=True)
    dataset: xr.Dataset = xr.open_zarr(memory, chunks=None, zarr_format=3, decode_timedelta=False)
    texts = {
        name: variable.astype(object) for name, variable in dataset.variables.items() if variable.dtype.kind == "T"
    }
    return dataset.assign_coords({name: texts.pop(name) for name in dataset.coords if name in texts}).assign(texts)
