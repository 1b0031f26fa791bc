"""What is wrong with a file, gathered so that one message names every offending row."""

from collections.abc import Iterable
from itertools import groupby, islice

from faceflow.errors import InputError
from faceflow.redaction import without_secrets

SHOWN_VALUES = 10
SPELLED_OUT_ROWS = 500


def name_rows(rows: Iterable[int]) -> str:
    """ "row 4" or "rows 4, 7, 9". In a long list, consecutive rows become ranges."""
    numbers = sorted({int(row) for row in rows})
    if len(numbers) <= SPELLED_OUT_ROWS:
        return f"{'row' if len(numbers) == 1 else 'rows'} {', '.join(map(str, numbers))}"
    runs = ([row for _, row in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return "rows " + ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def name_values(values: Iterable[object]) -> str:
    """The first few distinct values, quoted, so that control characters and stray spaces show."""
    distinct = list(islice(dict.fromkeys(map(str, values)), SHOWN_VALUES + 1))
    public = map(without_secrets, distinct[:SHOWN_VALUES])  # first, since a password cut short is not recognised
    shown = [repr(value if len(value) <= 80 else f"{value[:77]}...") for value in public]
    return ", ".join(shown + ["..."] * (len(distinct) > SHOWN_VALUES))


class Problems:
    def __init__(self, url: str) -> None:
        self.url = url
        self._found: dict[tuple[str, str], tuple[list[int], list[object]]] = {}

    def add(self, rows: Iterable[int], fault: str, remedy: str, values: Iterable[object] = ()) -> None:
        """Note that `rows` share a fault. With no rows, nothing is noted."""
        if rows := list(rows):
            known_rows, known_values = self._found.setdefault((fault, remedy), ([], []))
            known_rows.extend(rows)
            known_values.extend(values)

    def refuse(self) -> None:
        """Raise an InputError if anything was noted."""
        lines = [
            f"{name_rows(rows)}: {fault}{f' ({name_values(values)})' if values else ''}. {remedy}"
            for (fault, remedy), (rows, values) in self._found.items()
        ]
        if len(lines) == 1:
            raise InputError(f"{self.url}, {lines[0]}")
        if lines:
            raise InputError("\n  ".join([f"{self.url} has {len(lines)} problems:", *lines]))
