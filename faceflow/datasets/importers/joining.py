"""Adding a table of people to the rows of an import."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from faceflow.datasets.importers.base import Imported
from faceflow.datasets.manifest import ROLE_SPELLINGS
from faceflow.datasets.pairs import LIST_COLUMN
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import column_name, has_column, read_table
from faceflow.datasets.text import read_input
from faceflow.errors import InputError

_NAMED = 200
_WHOLE_NUMBER = re.compile(r"0*([0-9]+?)(?:[.,]0)?")

JoinKey = tuple[str, ...]


def join(imported: Imported, fields: list[str], url: str, key_column: str | None) -> None:
    """By the subject, or else the first field that the table shares; and by the others too where that one repeats."""
    table, keys = _read(url, sorted(fields, key=lambda name: name != "subject"), key_column)
    problems, people = Problems(url), {}
    table = table[table[keys[0]] != ""].drop_duplicates()
    if table.empty:
        raise InputError(f"{url} has a header but no rows with a {keys[0]}. Add one row for each person.")
    keys = keys if table.duplicated(keys[:1]).any() else keys[:1]
    twice = table[table.duplicated(keys, keep=False)]
    fault = f"one {' and '.join(keys)} has several rows, which differ"
    problems.add(twice.index, fault, "Keep one row for each.", twice[keys[0]])
    problems.refuse()
    added = {name: _heading(name, table[name]) for name in table.columns if name not in fields}
    for _, cells in table.iterrows():
        people[tuple(cells[keys])] = {heading: cells[name] for name, heading in added.items()}

    wanted = dict.fromkeys(tuple(row[name] for name in keys) for row in imported.rows)
    ours, theirs = _by_loose_key(wanted), _by_loose_key(people)
    people |= {key: people[theirs[loose]] for loose, key in ours.items() if loose in theirs}
    missing = [" ".join(key) for key in wanted if key not in people]
    if len(missing) == len(wanted):
        raise InputError(
            f"{url} has no {keys[0]} of the file names ({name_values(missing)}); it has {name_values(table[keys[0]])}. "
            "Write them alike, or change the pattern."
        )
    if missing:
        names = ", ".join(map(repr, missing[:_NAMED])) + ", ..." * (len(missing) > _NAMED)
        lacks = f"{url} has no row for {len(missing):,} of {len(wanted):,} values of {' and '.join(keys)}: {names}."
        if needed := sorted({"subject", "role"} & set(added.values())):
            raise InputError(f"{lacks} Add them, since every image needs its {needed[0]}.")
        imported.notes.append(f"{lacks} Their cells stay empty.")
    for row in imported.rows:
        row |= people.get(tuple(row[name] for name in keys), {})


def _read(url: str, fields: list[str], key_column: str | None) -> tuple[pd.DataFrame, list[str]]:
    if key_column:
        key = column_name(key_column)
        table = read_table(url, [key], fields)
        if key != fields[0]:
            table = table.rename(columns={fields[0]: f"people_{fields[0]}", key: fields[0]})
    else:
        content = read_input(url)
        shared = next((name for name in fields if has_column(content, url, name)), fields[0])
        try:
            table = read_table(url, [shared], [*fields, "subject"])
        except InputError as error:
            remedy = f"Name the column that holds the {shared} with --key."
            raise InputError(str(error).replace("Add or rename the column.", remedy)) from None
    return table, [name for name in fields if name in table]


def _heading(name: str, cells: Iterable[str]) -> str:
    """A column whose name means something else in a manifest, such as a role that is a job, is renamed."""
    is_job = name == "role" and not any(cell.lower() in ROLE_SPELLINGS for cell in cells)
    return f"people_{name}" if is_job or name.removesuffix("s") in ("image", "landmark", LIST_COLUMN) else name


def _by_loose_key(keys: Iterable[JoinKey]) -> dict[JoinKey, JoinKey]:
    """Spreadsheets turn 001 into 1. Keys that only this tells apart, such as 01 and 1, must match exactly."""
    loose = {key: tuple(map(_loosely, key)) for key in keys}
    counts = Counter(loose.values())
    return {own: key for key, own in loose.items() if counts[own] == 1}


def _loosely(text: str) -> str:
    number = _WHOLE_NUMBER.fullmatch(text[:100])
    return number[1] if number else "_".join(unicodedata.normalize("NFKC", text).casefold().split())
