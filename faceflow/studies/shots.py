"""Images on their way to a worker, and the faces that it cuts from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.engine.fingerprints import digest
from faceflow.engine.listing import read_many
from faceflow.errors import InputError
from faceflow.faces.decoding import decode
from faceflow.plugins.faults import holding


@dataclass(frozen=True)
class Shots:
    """Some readable images, with a face's points (n, 2 or 5, 2) in each where they are known."""

    urls: list[str]
    digests: Array
    points: Array

    def __len__(self) -> int:
        return len(self.urls)

    def images(self, colour: bool = False) -> Iterator[Pixels]:
        """Decoded, and in hand, one at a time. Each is the very content that the block's fingerprint covers."""
        for url, expected, content in zip(self.urls, self.digests, read_many(self.urls), strict=True):
            if digest(content).encode() != expected:
                raise InputError(f"{url} changed during the run. Run the same command again.")
            with holding(url):
                yield decode(content, colour)


def as_reasons(reasons: list[str]) -> Array:
    """Reasons for failure as stored: bytes, and empty for none."""
    return np.array([reason.encode()[:200] for reason in reasons], "S")
