"""Which images a run's manifest gave to whom. Erasure follows a person through these, whatever they were called."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.fingerprints import fingerprint, image_tags, subject_tag
from faceflow.engine.inventory import Inventory
from faceflow.engine.run import Run
from faceflow.engine.store import DamagedBlockError


def keep_roster(run: Run, names: Collection[str], owners: Array, digests: Array) -> None:
    """Each image has the digest of its content, and its owner's place among `names`."""
    text = np.frombuffer("\0".join(name.replace("\0", "") for name in names).encode(), "S1")
    arrays = {"names": text, "owners": owners.astype(np.int32), "images": image_tags(digests)}
    run.keep("roster", fingerprint(arrays), arrays)


class ImageRoster:
    """Subjects and images go by their tags."""

    def __init__(self, arrays: Arrays) -> None:
        names = arrays["names"].tobytes().decode().split("\0")
        self._tags = [subject_tag(name) for name in names]
        self._owners, self._images = arrays["owners"], arrays["images"]
        self.names = dict(zip(self._tags, names, strict=True))

    def images_of(self, subjects: Collection[str]) -> set[str]:
        places = [place for place, tag in enumerate(self._tags) if tag in subjects]
        return set(self._images[np.isin(self._owners, places)].astype(str).tolist())

    def owners_of(self, images: Collection[str]) -> dict[str, set[str]]:
        """For those of the images that it holds."""
        owners = defaultdict(set)
        for row in np.flatnonzero(np.isin(self._images, np.array(list(images), "S16"))):
            owners[self._images[row].decode()].add(self._tags[self._owners[row]])
        return dict(owners)


def read_rosters(inventory: Inventory) -> dict[str, ImageRoster]:
    """The sound ones by their paths, in the order of their last use by a run."""
    last_use = {block: run for run, its in sorted(inventory.provenance.items()) for block in its["blocks"]}
    rosters = {}
    for path in sorted(inventory.below("cache/roster"), key=lambda path: last_use.get(path, "")):
        with suppress(DamagedBlockError):
            rosters[path] = ImageRoster(inventory.block(path).read())
    return rosters
