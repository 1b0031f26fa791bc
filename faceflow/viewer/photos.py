"""Find a run's photographs again. A file counts only if it has the content that the run read."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from faceflow.datasets.long_tables import is_long
from faceflow.datasets.manifest import image_location, manifest_of, read_cells
from faceflow.datasets.problems import Problems
from faceflow.datasets.text import read_input
from faceflow.engine.fingerprints import digest
from faceflow.errors import InputError
from faceflow.locations import is_url, parent, read_bytes, resolve

_GIVE_MANIFEST = "Start faceflow view with --manifest FILE, a manifest that says where it is now."


class NoPictureError(Exception):
    """The message says why, in the picture's place."""


class Album:
    """`manifests` are the user's word on where images are now. Of a very long one, only its folder counts."""

    def __init__(self, manifests: Sequence[str] = ()) -> None:
        self._folders = [parent(resolve(manifest)) for manifest in manifests]
        self._listed: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for url in (url for url in map(resolve, manifests) if not is_long(url)):
            cells = read_cells(read_input(url), problems := Problems(url))
            cells.text.pop("date", None)  # only the experiment knows their order
            table = manifest_of(cells, problems, "", None, points=False).table
            for name, subject, location in zip(table["image"], table["subject"], table["url"], strict=True):
                self._listed[subject, _file_name(name)].append((name, location))

    def read(self, name: str, subject: str, folder: str, is_known: Callable[[str], bool]) -> bytes:
        """`folder` is where the run's manifest was, if the run says. `is_known` judges a file's digest."""
        changed = False
        for location in dict.fromkeys(self._locations(name, subject, folder)):
            try:
                if not is_url(location) and not os.path.isfile(location):  # noqa: PTH113 (no error for any name)
                    continue
                content = read_bytes(location)
            except (OSError, InputError):
                continue
            if is_known(digest(content)):
                return content
            changed = True
        if changed:
            raise NoPictureError("The file has changed since the run, so it is not what the recognizer saw.")
        raise NoPictureError(f"The file cannot be found or read. {_GIVE_MANIFEST}")

    def _locations(self, name: str, subject: str, folder: str) -> Iterator[str]:
        """The likeliest first. A store alone never makes the viewer call on a host: S3 is the user's own endpoint."""
        listed = self._listed.get((subject, _file_name(name)), [])
        shared = [len(os.path.commonprefix([name[::-1], other[::-1]])) for other, _ in listed]  # noqa: RUF071
        yield from (location for (_, location), own in zip(listed, shared, strict=True) if own == max(shared))
        for start in (*self._folders, folder):
            location = image_location(name, start).removeprefix("file://")
            if "::" not in location if location.startswith("s3://") else not is_url(location):
                yield location


def _file_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]
