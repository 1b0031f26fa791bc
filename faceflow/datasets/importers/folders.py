"""One folder a subject, as in ORL and LFW."""

import posixpath
from collections import Counter

from faceflow.datasets.importers.base import Imported, Options
from faceflow.datasets.importers.files import below, is_image, list_files
from faceflow.datasets.manifest import ROLE_SPELLINGS
from faceflow.errors import InputError

_LANDMARK_SUFFIXES = (".pts", ".asf")


def read(source: str, _options: Options) -> Imported:
    files = list_files(source)
    images = [path for path in files if is_image(path) and "/" in path]
    tops = {path.split("/")[0] for path in images}
    by_role = bool(tops) and all(top.lower() in ROLE_SPELLINGS for top in tops)
    if not by_role and tops and all(top.lower() in (*ROLE_SPELLINGS, "test", "val", "validation") for top in tops):
        raise InputError(
            f"{source} holds {', '.join(sorted(tops))}, which are no subjects. "
            "Import one of them, or name them train, gallery and probe."
        )
    landmarks = {posixpath.splitext(path)[0]: path for path in files if path.lower().endswith(_LANDMARK_SUFFIXES)}

    imported, used = Imported(), set()
    for path in images:
        folders = path.split("/")[:-1]
        role = ROLE_SPELLINGS[folders.pop(0).lower()] if by_role else ""
        if folders:
            marks = landmarks.get(posixpath.splitext(path)[0], "")
            row = {"image": below(source, path), "subject": folders[0], "role": role, "folder": "/".join(folders[1:])}
            imported.rows.append(row | {"landmarks": marks and below(source, marks)})
            used |= {path, marks}

    subjects = {row["subject"] for row in imported.rows}
    if len(subjects) < 2:
        found = f"only the subject {subjects.pop()!r}" if subjects else "no folders of images"
        raise InputError(f"{source} holds {found}. Give the folder that holds one folder for each subject.")
    skipped = Counter(posixpath.splitext(path)[1].lower() or "no suffix" for path in files if path not in used)
    if skipped:
        counts = ", ".join(f"{count} ({suffix})" for suffix, count in skipped.most_common())
        imported.notes.append(f"Skipped files that are not readable images in a subject's folder: {counts}.")
    return imported
