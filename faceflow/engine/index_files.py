"""The two files of a store's index. Both derive from the runs' summaries, so either may be deleted at any time."""

import gzip
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from faceflow.engine.fingerprints import digest
from faceflow.engine.store import Store, parse

PAGE = "index.html"
ENTRIES = "faceflow-index.json.gz"  # gzip has a checksum, and a thousand runs repeat much the same settings
_LAYOUT = 2  # of the entries. Those of another layout are made again
_MARK = b"<!-- faceflow writes this page anew after each run. "
_PAGE = re.compile(re.escape(_MARK) + rb"SHA-256: (\w+) -->\n(.*)", re.DOTALL)


def read_entries(store: Store) -> dict[str, Any]:
    """By run ID. There are none if the file is missing, damaged or not for this user to read."""
    found = _unpacked(own_files(store, [ENTRIES]).get(ENTRIES, b""))
    return dict(found["runs"]) if found.get("format") == _LAYOUT else {}


def write(store: Store, entries: Mapping[str, Any], page: bytes) -> bool:
    """False if index.html is somebody else's, which then stays as it is."""
    text = json.dumps({"format": _LAYOUT, "runs": entries}, separators=(",", ":"))
    store.put({ENTRIES: gzip.compress(text.encode(), 3, mtime=0)})
    if is_ours := _is_ours(store.get([PAGE]).get(PAGE, b"")):
        store.put({PAGE: b"%bSHA-256: %b -->\n%b" % (_MARK, digest(page).encode(), page)})
    return is_ours


def own_files(store: Store, names: Sequence[str] = (PAGE, ENTRIES)) -> dict[str, bytes]:
    """Those that exist, can be read and are faceflow's."""
    found: dict[str, bytes] = {}
    for name in names:
        with suppress(OSError):
            found |= store.get([name])
    return {name: content for name, content in found.items() if name != PAGE or _is_ours(content)}


def damaged(store: Store) -> list[str]:
    is_sound = {PAGE: _is_whole, ENTRIES: _unpacked}
    return [name for name, content in own_files(store).items() if not is_sound[name](content)]


def _is_whole(page: bytes) -> bool:
    parts = _PAGE.fullmatch(page)
    return parts is not None and parts[1].decode() == digest(parts[2])


def _is_ours(page: bytes) -> bool:
    """Also if it is cut short or blank, as after a crash."""
    return _MARK.startswith(page.rstrip(b"\0")[: len(_MARK)])


def _unpacked(content: bytes) -> dict[str, Any]:
    try:
        return parse(gzip.decompress(content))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return {}
