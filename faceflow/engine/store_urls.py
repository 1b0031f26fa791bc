"""One spelling for a store's URL: s3://lab//r is s3://lab/r, unless a store already lies under the former's keys."""

import posixpath
from functools import lru_cache, partial
from typing import Any

from faceflow.locations import open_filesystem
from faceflow.outages import patiently


@lru_cache(maxsize=256)
def usual_spelling(url: str) -> str:
    scheme, separator, path = url.rpartition("://")
    if not separator or not path or scheme.startswith("http"):
        return url
    usual = f"{scheme}://{posixpath.normpath(path).replace('//', '/')}"
    if usual == url or scheme != "s3":
        return usual
    return url if patiently(partial(_has_keys_as_spelled, url)) else usual


def has_odd_keys(url: str) -> bool:
    return url.startswith("s3://") and "//" in url.removeprefix("s3://")


def list_literally(folder: str, delimiter: str = "") -> dict[str, int]:
    """The sizes of what an s3:// folder holds. s3fs drops a key's leading slash when it lists, though not otherwise."""
    found: dict[str, int] = {}
    more: dict[str, str] = {}
    while True:
        page = patiently(partial(_page, folder, Delimiter=delimiter, **more))
        found |= {item["Key"]: item["Size"] for item in page.get("Contents", ())}
        found |= {item["Prefix"].removesuffix("/"): 0 for item in page.get("CommonPrefixes", ())}
        if not page.get("IsTruncated"):
            return {key.removeprefix(_prefix(folder)): size for key, size in found.items()}
        more = {"ContinuationToken": page["NextContinuationToken"]}


def _has_keys_as_spelled(url: str) -> bool:
    """Amazon keeps a doubled slash in a key. MinIO drops it, or refuses the request."""
    try:
        return any(item["Key"].startswith(_prefix(url)) for item in _page(url, MaxKeys=1).get("Contents", ()))
    except OSError as error:  # s3fs reports such a refusal like a passing fault
        response = getattr(error.__cause__, "response", None) or {}
        if response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (400, 403, 404):
            return False
        raise


def _prefix(folder: str) -> str:
    return folder.split("/", 3)[3] + "/"


def _page(folder: str, **options: Any) -> dict[str, Any]:
    request = open_filesystem(folder)[0].call_s3
    return dict(request("list_objects_v2", Bucket=folder.split("/")[2], Prefix=_prefix(folder), **options))
