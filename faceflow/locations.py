"""Paths and URLs: every input and output is a local path or anything that fsspec opens."""

import os
import posixpath
from pathlib import Path
from typing import Any

import fsspec

from faceflow.outages import patiently


def is_url(location: str) -> bool:
    return "://" in location


def resolve(location: str | os.PathLike[str], folder: str = "") -> str:
    """An absolute path or URL. A relative `location` starts at `folder`, or else at the working directory."""
    location = os.fspath(location)
    if is_url(location):
        return location
    location = os.path.expanduser(location)  # noqa: PTH111 (strings: this runs once a manifest row)
    if is_url(folder) and not os.path.isabs(location):  # noqa: PTH117
        scheme, rest = folder.split("://", 1)
        return f"{scheme}://{posixpath.normpath(posixpath.join(rest, location))}"
    return os.path.abspath(os.path.join(folder, location))  # noqa: PTH100, PTH118


def parent(location: str) -> str:
    return location.rsplit("/", 1)[0] if is_url(location) else str(Path(location).parent)


def open_filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system of a location, and the path within it."""
    if not is_url(location):  # fsspec would read "::" in a name as a chain of file systems
        return fsspec.filesystem("file"), Path(resolve(location)).as_posix()
    # By default s3fs asks for an object's size before it fetches it, and remembers listings that others outdate.
    options = {"max_concurrency": 1, "use_listings_cache": False} if location.startswith("s3://") else {}
    filesystem, path = fsspec.url_to_fs(location, **options)
    return filesystem, path


def read_bytes(location: str) -> bytes:
    """The whole file. Unlike `fsspec.open`, this takes `*`, `?` and `[` in a name literally."""
    if not is_url(location):
        return Path(location).read_bytes()
    filesystem, path = open_filesystem(location)
    return bytes(patiently(lambda: filesystem.cat_file(path)))


def write_bytes(location: str, content: bytes) -> None:
    """Write the whole file, making its folders."""
    filesystem, path = open_filesystem(location)
    if not is_url(location) or location.startswith("file://"):
        filesystem.makedirs(parent(path), exist_ok=True)
        filesystem.pipe_file(path, content)
    else:
        patiently(lambda: filesystem.pipe_file(path, content))
