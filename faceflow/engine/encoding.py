"""A block's arrays as files: zarr arrays for the bulk, and one .npz for the small ones beside them.

An object on S3 costs milliseconds whatever its size, and a zarr array is two of them.
"""

import io
from collections.abc import Collection, Mapping

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from faceflow.arrays import Arrays

SMALL = "small.npz"
_BULK_BYTES = 2**20


def encode(arrays: Arrays) -> dict[str, bytes]:
    """The first array, and any over a megabyte, become zarr arrays of one checksummed chunk."""
    files: dict[str, bytes] = {}
    small: Arrays = {}
    for position, (name, array) in enumerate(arrays.items()):
        if array.dtype.kind in "biuf" and array.ndim and array.size and (position == 0 or array.nbytes > _BULK_BYTES):
            memory = MemoryStore(buffers := {})  # type: ignore[var-annotated]
            zarr.create_array(
                memory,
                shape=array.shape,
                chunks=array.shape,
                dtype=array.dtype,
                fill_value=np.nan if array.dtype.kind == "f" else 0,
                compressors=[Crc32cCodec()],
                config={"write_empty_chunks": True},
            )[...] = array
            files |= {f"{name}/{key}": buffer.to_bytes() for key, buffer in buffers.items()}
        else:
            small[name] = array
    if small:
        np.savez(packed := io.BytesIO(), allow_pickle=False, **small)
        files[SMALL] = packed.getvalue()
    return files


def decode(files: Mapping[str, bytes], skip: Collection[str] = ()) -> Arrays:
    arrays: Arrays = {}
    wrap = default_buffer_prototype().buffer.from_bytes
    for name in sorted({path.split("/")[0] for path in files if "/" in path}):
        own = {path.split("/", 1)[1]: wrap(content) for path, content in files.items() if path.startswith(f"{name}/")}
        arrays[name] = np.asarray(zarr.open_array(MemoryStore(own, read_only=True), mode="r", zarr_format=3)[...])
    if SMALL in files:
        with np.load(io.BytesIO(files[SMALL]), allow_pickle=False) as packed:
            arrays |= {name: packed[name] for name in packed.files if name not in skip}
    return arrays
