"""Learn whether input files exist and have changed, without reading them; and read many of them."""

import os
import stat
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from faceflow.errors import InputError
from faceflow.locations import is_url, open_filesystem, parent, read_bytes
from faceflow.outages import patiently

_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "mtime", "LastModified", "last_modified", "created")


def stamps(urls: Sequence[str]) -> list[str]:
    """For each file a text that changes whenever its content may have, or "" where it does not exist."""
    folders = defaultdict(set)
    for url in filter(is_url, urls):
        folders[parent(url)].add(url)
    remote: dict[str, str] = {}
    with ThreadPoolExecutor(16) as threads:
        for found in threads.map(_remote_stamps, folders, folders.values()):
            remote |= found
    return [remote.get(url, "") if is_url(url) else _local_stamp(url) for url in urls]


def _local_stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of a million files costs seconds)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if stat.S_ISREG(status.st_mode) else ""


def _remote_stamps(folder: str, urls: set[str]) -> dict[str, str]:
    filesystem, path = open_filesystem(folder)
    filesystem.invalidate_cache()
    details: dict[str, dict[str, Any]] = {}
    web = folder.startswith("http")  # a web server lists nothing, so each file is asked for
    for url in sorted(urls) if web else [folder]:
        try:
            if web:
                details[url] = patiently(partial(filesystem.info, url))
            else:
                listed = patiently(lambda: filesystem.ls(path, detail=True))
                details = {f"{folder}/{item['name'].rsplit('/', 1)[-1]}": item for item in listed}
        except FileNotFoundError:
            continue
        except PermissionError as error:
            unsigned, reason = url.partition("?")[0], str(error).rstrip(".")
            raise InputError(f"{unsigned} cannot be read: {reason}. Check the URL and your access to it.") from None
    return {
        url: f"{item['size']} {next((item[key] for key in _VERSION_KEYS if item.get(key)), uuid.uuid4())}"
        for url, item in details.items()
        if url in urls and item["type"] == "file"
    }


def read_many(urls: Sequence[str]) -> Iterator[bytes]:
    """The files' content in order. Remote ones are fetched several at a time."""
    if not any(map(is_url, urls)):
        yield from map(read_bytes, urls)
        return
    with ThreadPoolExecutor(8) as threads:
        for start in range(0, len(urls), 8):
            yield from threads.map(read_bytes, urls[start : start + 8])
