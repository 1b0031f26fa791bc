"""CSV with one comparison a line. It is for programs, so names stay exactly as they are."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from faceflow.datasets.score_files.matrix import Pairs

_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$')
_LINES_AT_ONCE = 100_000


def cells(*values: str) -> str:
    """The values, each followed by a comma."""
    return "".join(
        '"' + value.replace('"', '""') + '",' if _NEEDS_QUOTES.search(value) else f"{value}," for value in values
    )


def lines(pairs: Pairs, probes: list[str], entries: list[str], failed: str) -> Iterator[bytes]:
    """Each line joins the `cells` of a probe and of an entry with the number, in as many digits as keep it exact."""
    digits = ".9g" if pairs.distance.dtype == np.float32 else ""
    for start in range(0, len(pairs.probe), _LINES_AT_ONCE):
        part: Iterable[list[int]] = (column[start : start + _LINES_AT_ONCE].tolist() for column in pairs)
        yield "".join(
            [
                f"{probes[probe]}{entries[entry]}{format(value, digits) if value == value else failed}\n"
                for probe, entry, value in zip(*part, strict=True)
            ]
        ).encode()
