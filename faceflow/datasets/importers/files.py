"""Images whose paths say who they show, read by a pattern such as "{sitting}/{subject}_*.jpg"."""

from faceflow.datasets.importers.base import Imported, Options
from faceflow.datasets.importers.doubts import doubt_pattern
from faceflow.datasets.importers.finding import is_image, list_files, with_landmarks
from faceflow.datasets.importers.joining import join
from faceflow.datasets.importers.patterns import NamePattern
from faceflow.datasets.manifest import ROLE_SPELLINGS, is_reserved
from faceflow.datasets.pairs import LIST_COLUMN
from faceflow.datasets.problems import name_values
from faceflow.errors import InputError
from faceflow.locations import resolve

_EXAMPLE = '--pattern "{subject}_*.jpg"'


def read(source: str, options: Options) -> Imported:
    pattern, files = _pattern(options), list_files(source)
    images, imported = list(filter(is_image, files)), Imported()
    matched = pattern.match(images, imported.notes)
    if images and not matched:
        raise InputError(
            f"No image in {source} fits the pattern {pattern.pattern!r}. It must cover the whole path below that "
            f"folder, as in {name_values(images[:3])}. Start it with **/ to allow any folders."
        )
    if unmatched := [path for path in images if path not in matched]:
        count = f"{len(unmatched):,} of {len(images):,}"
        imported.notes.append(f"Skipped images that do not fit the pattern, {count}: {name_values(unmatched)}.")
    found = with_landmarks(source, files, images, "readable images", imported.notes)
    imported.rows = [found[path] | {name: cell.strip() for name, cell in own.items()} for path, own in matched.items()]
    if options.join and matched:
        join(imported, pattern.fields, resolve(options.join), options.key)
    if nameless := [path for path, row in zip(matched, imported.rows, strict=True) if not row.get("subject")]:
        remedy = "Put {subject} in the pattern, or fill the column subject of the joined table."
        raise InputError(f"No subject is given for {name_values(nameless)}. {remedy}")
    if roles := [row["role"] for row in imported.rows if "role" in row and row["role"].lower() not in ROLE_SPELLINGS]:
        raise InputError(f"A role is train, gallery or probe, not {name_values(roles)}. Give that field another name.")
    for row in imported.rows:
        row["role"] = ROLE_SPELLINGS.get(row.get("role", "").lower(), "")
    imported.doubt = doubt_pattern([row["subject"] for row in imported.rows])
    return imported


def _pattern(options: Options) -> NamePattern:
    if not options.pattern:
        raise InputError(f"The format files needs a pattern of the images' paths, such as {_EXAMPLE}.")
    if options.key and not options.join:
        raise InputError("--key names a column of the joined table. Give that table with --join.")
    pattern = NamePattern(options.pattern)
    if "subject" not in pattern.fields and not (options.join and pattern.fields):
        raise InputError(f"The pattern {options.pattern!r} has no {{subject}}. Mark where it stands: {_EXAMPLE}.")
    own = set(pattern.fields) - {"subject", "role", "date"}
    if taken := sorted(name for name in own if is_reserved(name) or name == LIST_COLUMN):
        raise InputError(f"The field {name_values(taken)} means something else in a manifest. Give it another name.")
    return pattern
