"""The output folder, on disk or S3: its format, and the blocks under cache/.

A block is a folder cache/STAGE/FINGERPRINT. It counts only once its completion record, written last, exists, and every
read is checked against that record's checksums.
"""

import json
import os
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from faceflow import locations
from faceflow.arrays import Arrays
from faceflow.engine import encoding
from faceflow.engine.fingerprints import digest, fingerprint
from faceflow.errors import InputError

FORMAT = 1
RECORD = "done.json"


class DamagedBlockError(OSError):
    """A block is missing, unfinished or not what was written. It is computed again."""


class Store:
    """Paths are relative to the store's root, with forward slashes."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.url = locations.resolve(url).rstrip("/")
        try:
            self.filesystem, self.root = fsspec.url_to_fs(self.url)
        except (ValueError, ImportError) as error:
            raise InputError(f"{self.url} cannot be opened: {error}") from error
        self.is_local = "file" in self.filesystem.protocol

    def get(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Those of the files that exist. Any other fault is raised: an outage is not a missing file."""
        found = {}
        full = [f"{self.root}/{path}" for path in paths]
        nothing = [None] * len(full)
        for path, content in zip(paths, self.filesystem.cat_ranges(full, nothing, nothing), strict=True):
            if not isinstance(content, Exception):
                found[path] = content
            elif not isinstance(content, FileNotFoundError | NotADirectoryError):
                raise content
        return found

    def put(self, files: Mapping[str, bytes]) -> None:
        """Each file appears whole or not at all."""
        if not self.is_local:
            self.filesystem.pipe({f"{self.root}/{path}": content for path, content in files.items()})
            return
        for path, content in files.items():
            target = Path(self.root, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        """What a folder holds now, sorted."""
        self.filesystem.invalidate_cache()
        try:
            listed = self.filesystem.ls(f"{self.root}/{folder}", detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.rstrip("/").rsplit("/", 1)[-1] for path in listed)

    def check_format(self) -> bool:
        """Refuse a store that a later faceflow wrote. False where there is no store yet."""
        markers = self.get(["format.json", "latest.json"])
        for name, content in markers.items():
            try:
                found = int(json.loads(content)["format"])
            except (ValueError, KeyError, TypeError):
                continue
            if found > FORMAT:
                raise InputError(
                    f"{self.url}/{name} says format {found}, and this faceflow reads format {FORMAT}. Upgrade faceflow."
                )
        return bool(markers)

    def create(self) -> None:
        self.check_format()
        try:
            self.put({"format.json": json.dumps({"format": FORMAT}).encode()})
        except (PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"Cannot write to {self.url}: {error}. Give a folder or bucket that you may use."
            ) from error


@dataclass(frozen=True)
class Block:
    """The address of one task's output. It is small, and travels to the workers."""

    store: str
    stage: str
    key: str

    @property
    def path(self) -> str:
        return f"cache/{self.stage}/{self.key}"

    @property
    def fingerprint(self) -> str:
        return self.key

    def write(self, arrays: Arrays, subjects: Iterable[str] = (), parents: Iterable[str] = ()) -> None:
        """`subjects` are the tags of the people, and `parents` the paths of the blocks, that it derives from."""
        store, files = Store(self.store), encoding.encode(arrays)
        record = {
            "format": FORMAT,
            "files": {name: digest(content) for name, content in files.items()},
            "bytes": sum(map(len, files.values())),
            "subjects": sorted(set(subjects)),
            "parents": sorted(set(parents)),
        }
        store.put({f"{self.path}/{name}": content for name, content in files.items()})
        store.put({f"{self.path}/{RECORD}": json.dumps(record | {"checksum": fingerprint(self.key, record)}).encode()})

    def record(self) -> dict[str, Any]:
        try:
            (content,) = Store(self.store).get([f"{self.path}/{RECORD}"]).values()
            record: dict[str, Any] = json.loads(content)
            if record.pop("checksum") == fingerprint(self.key, record):
                return record
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise DamagedBlockError(f"{self.path} has no sound completion record")

    def files(self, only: str | None = None) -> dict[str, bytes]:
        """Its checked content."""
        checksums = {name: checksum for name, checksum in self.record()["files"].items() if only in (None, name)}
        found = Store(self.store).get([f"{self.path}/{name}" for name in checksums])
        for name, checksum in checksums.items():
            if digest(found.get(f"{self.path}/{name}", b"")) != checksum:
                raise DamagedBlockError(f"{self.path}/{name} is missing or damaged")
        return {name: found[f"{self.path}/{name}"] for name in checksums}

    def read(self, skip: Collection[str] = ()) -> Arrays:
        return encoding.decode(self.files(), skip)

    def notes(self) -> Arrays:
        """Its small arrays, without fetching the bulk."""
        return encoding.decode(self.files(encoding.SMALL))

    def is_sound(self) -> bool:
        try:
            self.files()
        except DamagedBlockError:
            return False
        return True

    def content_digest(self) -> str:
        """What later work builds on, where computing the block twice might not give the same bytes."""
        return fingerprint(self.record()["files"])
