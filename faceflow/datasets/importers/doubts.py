"""Readings of a folder that are more likely a mistake than a face set."""

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from faceflow.datasets.importers.patterns import NamePattern
from faceflow.datasets.problems import name_values
from faceflow.errors import InputError

FEW_SUBJECTS = 4
MANY_IMAGES = 20
"""Of each subject, on average."""
_SEPARATOR = re.compile(r"[_ .-]")
_SITTING = re.compile(
    r"(?<![a-z])(neutral|smil(e|ing)|happy|sad|angry|front(al)?|profile|left|right|(un)?masked|indoors?|outdoors?"
    r"|session|sitting|visit|day|week|cam(era)?|pose|(fe)?males?|(wo)?men|images|photos)(?![a-z])",
    re.IGNORECASE,
)


def doubt_pattern(subjects: Sequence[str]) -> str:
    """Why these are hardly the subjects of so many images, or ""."""
    if _too_few(subjects) or len(set(subjects)) == 1:
        return f"That gives {_counted(subjects)}. Check where the pattern has {{subject}}."
    if len(set(subjects)) == len(subjects) >= MANY_IMAGES:
        return f"That gives {_counted(subjects)}, one of each. Check where the pattern has {{subject}}."
    return ""


def doubt_folders(source: str, paths: Sequence[str], by_role: bool) -> str:
    """Why the folders of these paths are hardly subjects, and what to do instead; or ""."""
    own = [path.split("/")[by_role:] for path in paths]
    subjects = [parts[0] for parts in own]
    folders = set(subjects)
    are_crowded = len(paths) > max(len(folders), FEW_SUBJECTS) * len(folders)
    are_sittings = 2 * sum(bool(_SITTING.search(name)) for name in folders) > len(folders)
    if not (_too_few(subjects) or (are_crowded and (are_sittings or _names_cross_folders(own)))):
        return ""
    found = f"With a folder for each subject, {source} has {_counted(subjects)}."
    count, pattern = _best_pattern(paths, "{role}/" * by_role + "{sitting}/", own)
    command = f'faceflow import files {shlex.quote(source)} --pattern "{pattern}" -o OUT'
    if count > len(folders):
        return f"{found} If the folders are sittings, this gives {count:,} subjects:\n  {command}\n"
    return f"{found} If the file names say who is shown, mark where in a pattern such as this:\n  {command}\n"


def _too_few(subjects: Sequence[str]) -> bool:
    return 0 < len(set(subjects)) <= min(FEW_SUBJECTS, len(subjects) / MANY_IMAGES)


def _counted(subjects: Sequence[str]) -> str:
    people = len(set(subjects))
    return f"{len(subjects):,} images of {people:,} subject{'s' * (people > 1)} ({name_values(subjects)})"


def _names_cross_folders(paths: list[list[str]]) -> bool:
    """Whether names start alike in every folder, and end in a code of the folder's own, as 001_03 and 001_08 do."""
    starts, codes = Counter[str](), defaultdict(set)
    for folder, *_, name in paths:
        start, *rest = _SEPARATOR.split(posixpath.splitext(name)[0], maxsplit=1)
        if not rest or folder.lower() in name.lower():
            return False
        starts[start] += 1
        codes[folder].add(rest[0])
    are_own = sum(map(len, codes.values())) == len(set().union(*codes.values())) == len(codes)
    return are_own and len(starts) <= len(paths) / 2


def _best_pattern(paths: Sequence[str], top: str, own: list[list[str]]) -> tuple[int, str]:
    """The pattern that finds most subjects in several folders, and how many subjects it gives."""
    suffixes = {posixpath.splitext(path)[1].lower() for path in paths}
    suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    deep = any(len(parts) > 2 for parts in own)
    marks = dict.fromkeys(_SEPARATOR.findall(posixpath.splitext(own[0][-1])[0]))
    names = [form.replace("_", mark) for mark in marks for form in ("{subject}_*", "*_{subject}", "*_{subject}_*")]
    patterns = [top + "**/" * deep + name + suffix for name in (*names, "{subject}")]
    best = (0, 0, "**/{subject}_*" + suffix)
    for pattern in [f"{top}{{subject}}/**"] * deep + patterns:
        with suppress(InputError):  # it is ambiguous
            found = NamePattern(pattern).match(paths, []).values()
            seen = Counter(subject for subject, _ in {(cells["subject"], cells["sitting"]) for cells in found})
            if (recurring := sum(count > 1 for count in seen.values())) > best[0]:
                best = (recurring, len(seen), pattern)
    return best[1:]
