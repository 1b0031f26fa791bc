"""A URL's login and query may be secrets. They are used to fetch, and left out of all that is shown or stored."""

import hashlib
import re
from collections import defaultdict
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

if TYPE_CHECKING:
    from faceflow.arrays import Array

# The second form is a password with a space or a slash in it: what follows the colon is no port.
_LOGIN = re.compile(r"""(?<=://)(?:[^/?#\s]*@|[^/?#\s:\[]*:(?!\d*(?:[/?#]|[.,:;)'"]*(?:\s|$)))[^@\n]*@(?:[^/\s]*@)?)""")
# Off the web, "?" may be part of a file's name. Punctuation at the end belongs to the sentence.
_QUERY = re.compile(r"""((?i:https?)://[^?\n]*|://[^?\n]*(?=\?\S*=))\?\S*[^\s.,:;)'"]""")
_CREDENTIAL = re.compile(r"sig|token|secret|pass|pwd|auth|credential|expir|policy|^x-|^s[et]$", re.IGNORECASE)


def without_logins(text: str) -> str:
    """The text without the `user:password@` of any URL in it."""
    return _LOGIN.sub("", text)


def without_secrets(text: str) -> str:
    """The text without the login and the query of any URL in it."""
    return _QUERY.sub(r"\1", without_logins(text)) if "://" in text else text


def public_names(names: "Array", *, on_the_web: bool = False) -> "Array":
    """Each name without its secrets. Names that differ only there get a tag, which outlasts a new password.

    With `on_the_web`, relative names are parts of URLs too.
    """
    if not on_the_web and "://" not in "".join(names.tolist()):
        return names
    namesakes = defaultdict(list)
    for name in dict.fromkeys(names.tolist()):
        bare = without_secrets(name)
        namesakes[bare.partition("?")[0] if on_the_web or bare != name else bare].append(name)
    public: dict[str, str] = {}
    for bare, own in namesakes.items():
        public |= {name: f"{bare}#{tag}" for name, tag in _tags(own).items()} if own[1:] else {own[0]: bare}
    renamed = names.astype(object)
    renamed[:] = [public[name] for name in names]
    return renamed


def _tags(urls: list[str]) -> dict[str, str]:
    """A hash of as few query parameters as tell the URLs apart, credentials aside; or else a number."""
    queries = [dict(parse_qsl(url.partition("?")[2])) for url in urls]
    marks = [""] * len(urls)
    for key in dict.fromkeys(key for query in queries for key in query if not _CREDENTIAL.search(key)):
        longer = [f"{mark}&{query.get(key)}" for mark, query in zip(marks, queries, strict=True)]
        marks = longer if len(set(longer)) > len(set(marks)) else marks
    tags, seen = {}, defaultdict[str, int](int)
    for url, mark in zip(urls, marks, strict=True):
        tag = hashlib.sha256(mark.encode()).hexdigest()[:10] if mark else ""
        seen[tag] += 1
        tags[url] = f"{tag}-{seen[tag]}".removesuffix("-1").lstrip("-") or "1"
    return tags
