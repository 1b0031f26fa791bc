"""Cut items into blocks by their content, so that a changed item disturbs only its own block."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

import numpy as np

from faceflow.arrays import Array, Arrays


def item_keys(*columns: Array | Sequence[str]) -> Array:
    """(n,) 'S16' hashes of the rows of `columns`, each an array or a list of strings."""

    def cells(column: Array | Sequence[str]) -> Iterable[bytes]:
        if isinstance(column, np.ndarray) and column.dtype.kind not in "OU":
            return (row.tobytes() for row in column)
        return (text.encode(errors="surrogatepass") for text in column)

    rows = zip(*map(cells, columns), strict=True)
    return np.fromiter((sha256(b"\0".join(row)).digest()[:16] for row in rows), "S16", len(columns[0]))


def partition(keys: Array, smallest: int, largest: int, together: Array | None = None) -> list[Array]:
    """Blocks of indices into `keys`, in an order that depends on neither the rows' order nor the block size.

    Items are split by one more bit of their key until a block is small enough. The allowed size grows with the depth,
    from `smallest` to `largest`, so n items make about 3 sqrt(n) blocks, and yet no split depends on n. Items that
    share a key in `together` stay side by side in one block.
    """
    leading = keys if together is None else together
    order = np.lexsort((keys, leading))
    prefixes = leading[order].view(">u8")[::2].astype(np.uint64)

    def split(start: int, stop: int, depth: int) -> list[Array]:
        if stop - start <= _allowed(depth, smallest, largest) or prefixes[start] == prefixes[stop - 1]:
            return [order[start:stop]] if stop > start else []
        ones = (prefixes[start:stop] >> np.uint64(63 - depth)) & np.uint64(1)
        middle = stop - int(ones.sum())
        return split(start, middle, depth + 1) + split(middle, stop, depth + 1)

    return split(0, len(keys), 0)


def expected_blocks(items: int, smallest: int, largest: int) -> int:
    """About how many blocks `partition` makes of so many items."""
    depth = 0
    while items / 2**depth > _allowed(depth, smallest, largest):
        depth += 1
    return min(int(2**depth), max(items, 1))


def _allowed(depth: int, smallest: int, largest: int) -> int:
    return min(max(int(2**depth) // 4, smallest), largest)


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    """Join blocks along their first axis. Floats whose second axes differ are padded with NaN."""
    joined = {}
    for name in parts[0] if parts else ():
        arrays = [part[name] for part in parts]
        if len({array.shape[1:] for array in arrays}) > 1:
            width = max(array.shape[1] for array in arrays)
            rest = [(0, 0)] * (arrays[0].ndim - 2)
            arrays = [np.pad(a, [(0, 0), (0, width - a.shape[1]), *rest], constant_values=np.nan) for a in arrays]
        joined[name] = np.concatenate(arrays)
    return joined
