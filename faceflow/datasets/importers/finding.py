"""Finding the files of a face set, on disk or in a store."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from stat import S_ISDIR

from faceflow.datasets.importers.base import WRITTEN_MARK, ImportedImage, Options
from faceflow.datasets.problems import Problems
from faceflow.datasets.text import readable
from faceflow.errors import InputError
from faceflow.locations import is_url, open_filesystem, parent, resolve
from faceflow.outages import patiently

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".pgm", ".ppm", ".pbm", ".pnm"),
    *(".bmp", ".gif", ".tif", ".tiff", ".webp", ".jp2", ".avif"),
)
_LANDMARK_SUFFIXES = (".tem", ".asf", ".pts")  # of two for one image, the later counts
_STORE_FOLDERS = frozenset({"runs", "cache"})
_DERIVED_SUFFIXES = (".sfi", ".nrm")  # CSU's lists name its normalised copies
_CLUTTER = re.compile(
    r"\..*|__MACOSX|@eaDir|\$RECYCLE\.BIN|_?thumb(nail)?s|thumbs\.db|desktop\.ini|folder\.jpg|~\$.*"
    r"|(.*[._ -])?thumb(nail)?\.\w+|thumb(nail)?[_-].*\.\w+",
    re.IGNORECASE,
)
_ROLE_WORDS = {"train": "train", "gallery": "gallery|target", "probe": "probe|query"}


def is_folder(url: str) -> bool:
    with readable(url):
        if not is_url(url):
            return S_ISDIR(Path(url).stat().st_mode)
        filesystem, path = open_filesystem(url)
        return bool(patiently(lambda: filesystem.info(path))["type"] == "directory")


def list_files(folder: str, deep: bool = True) -> list[str]:
    """The sorted paths below a folder, relative and with forward slashes.

    Hidden files, thumbnails, stores and the images that an import wrote are left out.
    """
    if not is_folder(folder):
        raise InputError(f"{folder} is a file. Give the folder that holds the images.")
    with readable(folder):
        if not is_url(folder):
            return sorted(_walk(folder, "", deep, frozenset()))
        filesystem, root = open_filesystem(folder)
        found = patiently(lambda: filesystem.find(root, maxdepth=None if deep else 1))
    paths = [path.removeprefix(root).lstrip("/").split("/") for path in found]
    names = defaultdict(set)
    for parts in paths:
        for depth, name in enumerate(parts):
            names[tuple(parts[:depth])].add(name)
    kept = {at: _wanted(own, is_top=not at) for at, own in names.items()}
    return sorted("/".join(parts) for parts in paths if all(n in kept[tuple(parts[:at])] for at, n in enumerate(parts)))


def _wanted(names: Collection[str], is_top: bool) -> set[str]:
    """Those of a folder's entries that may belong to a face set. The top folder may be a store as well as a set."""
    is_store = "format.json" in names and not _STORE_FOLDERS.isdisjoint(names)
    if not is_top and (is_store or WRITTEN_MARK in names):
        return set()
    return {name for name in names if not _CLUTTER.fullmatch(name) and not (is_store and name in _STORE_FOLDERS)}


def _walk(folder: str, prefix: str, deep: bool, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back up
        return
    entries = {entry.name: entry for entry in os.scandir(folder)}
    for name in _wanted(entries, is_top=not prefix):
        if not entries[name].is_dir():
            yield prefix + name
        elif deep:
            yield from _walk(entries[name].path, f"{prefix}{name}/", deep, above | {real})


def with_landmarks(
    folder: str, files: Sequence[str], images: Sequence[str], wanted: str, notes: list[str]
) -> dict[str, ImportedImage]:
    """Each image's location and that of the landmark file named like it. The other files are counted in a note."""
    named = {path[:-4]: path for suffix in _LANDMARK_SUFFIXES for path in files if path[-4:].lower() == suffix}
    marks = {image: named.get(posixpath.splitext(image)[0], "") for image in images}
    others = sorted(set(files) - {*images, *marks.values()})
    if skipped := Counter(posixpath.splitext(path)[1].lower() or "no suffix" for path in others):
        counts = ", ".join(f"{count} ({suffix})" for suffix, count in skipped.most_common())
        notes.append(f"Skipped files that are not {wanted}: {counts}.")
    return {at: {"image": below(folder, at), "landmarks": own and below(folder, own)} for at, own in marks.items()}


def below(folder: str, path: str) -> str:
    return resolve(f"./{path}", folder)


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def without_suffix(name: str) -> str:
    """A name as lists write it, made comparable: forward slashes, composed accents, no image suffix."""
    name = unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/")))
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES + _DERIVED_SUFFIXES) else name


class ImageFolder:
    """Finds the images that a list names, with or without their suffix and folders."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        for path in filter(is_image, list_files(folder)):
            bare = without_suffix(path)
            self._by_path[bare].append(path)
            self._by_stem[posixpath.basename(bare)].append((f"/{bare}", path))

    def find(self, name: str, row: int, problems: Problems) -> str:
        """The image's location, or "" with a problem noted."""
        bare = without_suffix(name)
        if is_url(name) or (os.path.isabs(name) and os.path.isfile(name)):  # noqa: PTH113, PTH117
            return name
        found = self._by_path.get(bare) or self._by_ending(bare)
        suffix = posixpath.splitext(name)[1]
        found = [path for path in found if suffix and path.endswith(suffix)] or found
        if len(found) == 1:
            return below(self.folder, found[0])
        if bare.startswith("../") and not is_url(self.folder) and os.path.isfile(path := below(self.folder, name)):  # noqa: PTH113
            return path
        fault = f"{'several images have' if found else 'no image has'} this name in {self.folder}"
        problems.add([row], fault, "Give the folder that holds just these images with --images.", [name])
        return ""

    def _by_ending(self, bare: str) -> list[str]:
        """Images that lie deeper than the list says, or that the list names by another computer's full path."""
        namesakes = self._by_stem.get(posixpath.basename(bare), [])
        return [path for known, path in namesakes if known.endswith(f"/{bare}") or bare.endswith(known)]


def image_folder(source: str, options: Options) -> ImageFolder:
    return ImageFolder(resolve(options.images) if options.images else source if is_folder(source) else parent(source))


def role_lists(options: Options, candidates: Sequence[str], notes: list[str]) -> dict[str, str]:
    """The list of each role: as the options say, or else the `candidates` whose names say so."""
    given = {"train": options.train, "gallery": options.gallery, "probe": options.probe}
    if any(given.values()):
        return {role: resolve(url) for role, url in given.items() if url}
    chosen = {}
    for role, words in _ROLE_WORDS.items():
        named = [url for url in candidates if re.search(words, re.split(r"[/\\]", url)[-1], re.IGNORECASE)]
        if len(named) > 1:
            raise InputError(
                f"{' and '.join(named)} could each be the {role} list. "
                "Choose the lists with --train, --gallery and --probe."
            )
        if named:
            chosen[role] = named[0]
    if not chosen.keys() >= {"gallery", "probe"}:
        return {}
    notes += [f"The {role} list is {url}." for role, url in chosen.items()]
    return chosen
