"""One folder a subject, as in ORL and LFW."""

from faceflow.datasets.importers.base import Imported, Options
from faceflow.datasets.importers.doubts import doubt_folders
from faceflow.datasets.importers.finding import is_image, list_files, with_landmarks
from faceflow.datasets.manifest import ROLE_SPELLINGS
from faceflow.errors import InputError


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
    images = [path for path in images if path.count("/") > by_role]
    imported, wanted = Imported(), "readable images in a subject's folder"
    for path, own in with_landmarks(source, files, images, wanted, imported.notes).items():
        folders = path.split("/")[:-1]
        role = ROLE_SPELLINGS[folders.pop(0).lower()] if by_role else ""
        imported.rows.append({"subject": folders[0], "role": role, "folder": "/".join(folders[1:])} | own)

    subjects = {row["subject"] for row in imported.rows}
    if len(subjects) < 2:
        found = f"only the subject {subjects.pop()!r}" if subjects else "no folders of images"
        raise InputError(
            f"{source} holds {found}. Give the folder that holds one folder for each subject or, if the file names "
            'say who is shown, use `faceflow import files` with a pattern, such as --pattern "{subject}_*.jpg".'
        )
    imported.doubt = doubt_folders(source, images, by_role)
    return imported
