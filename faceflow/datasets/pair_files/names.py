"""From the names in a list to the rows of the manifest."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.pair_files.base import composed
from faceflow.datasets.pair_files.columns import note_rows, translated, values_of
from faceflow.datasets.problems import Problems
from faceflow.redaction import without_logins, without_secrets

_NONE, _SEVERAL = -1, -2


def rows_named(manifest: Manifest, gallery: pd.Series, probe: pd.Series, problems: Problems) -> Array:
    """(n, 2) int32 for two categorical columns of templates, if the manifest has them, or else of images."""
    rows, finder = np.empty((len(gallery), 2), np.int32), _NameFinder(manifest)
    for side, (role, column) in enumerate({"gallery": gallery, "probe": probe}.items()):
        found = np.array(finder.find(values_of(column), role), np.int32)
        rows[:, side] = translated(column, found)
        if (found < 0).any():
            fault = f"{manifest.url} has no such {'template' if manifest.templates else 'image'}"
            note_rows(problems, column, rows[:, side] == _NONE, fault, "Write it as the manifest does.")
            fault = f"several images of {manifest.url} end in this name"
            note_rows(problems, column, rows[:, side] == _SEVERAL, fault, "Add the folder.")
    return rows


class _NameFinder:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def find(self, names: list[str], role: str) -> list[int]:
        """Of several rows with one image, the side's role decides."""
        table = self._manifest.table
        if templates := self._manifest.templates:
            firsts = np.unique(templates.first)
            first_of = dict(zip(map(str, templates.names[firsts]), firsts.tolist(), strict=True))
            return [first_of.get(name, _NONE) for name in names]
        order = np.argsort((table["role"] == role).to_numpy(), kind="stable").tolist()
        spellings = table["image"].tolist(), self._urls
        places: dict[str, int] = {known[place]: place for known in spellings for place in order}

        def place_of(name: str) -> int:
            for spelling in (without_logins, without_secrets):
                if (place := places.get(spelling(name))) is not None:
                    return place
            urls = self._ending_in(name)
            return places[urls[0]] if len(urls) == 1 else _SEVERAL if urls else _NONE

        return [*map(place_of, names)]

    @cached_property
    def _urls(self) -> list[str]:
        return [without_logins(url) for url in self._manifest.table["url"].tolist()]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """By the file's name, and by that with its folder: sets that number each subject's files repeat names."""
        urls = defaultdict(list)
        for url in dict.fromkeys(self._urls):
            parts = _slashed(url).split("/")
            urls[parts[-1]].append(url)
            urls["/".join(parts[-2:])].append(url)
        return urls

    def _ending_in(self, name: str) -> list[str]:
        tail = _slashed(name).removeprefix("./").lstrip("/")
        candidates = self._by_ending.get("/".join(tail.split("/")[-2:]), [])
        return candidates if tail.count("/") < 2 else [url for url in candidates if _slashed(url).endswith(f"/{tail}")]


def _slashed(path: str) -> str:
    return composed(path).replace("\\", "/")
