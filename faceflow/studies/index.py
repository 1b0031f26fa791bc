"""A store's index. The folders under runs/ say which runs there are; stored outlines only spare reading them again."""

import os
from collections.abc import Collection
from typing import Any

from faceflow.engine import index_files
from faceflow.engine.listing import read_ahead
from faceflow.engine.publishing import RUN_ID, SUMMARY, summaries
from faceflow.engine.store import Store, parse
from faceflow.report.changes import changes
from faceflow.report.index import Entry, entries_of, index_html, outline
from faceflow.report.parts import Summary
from faceflow.report.trend import comparable
from faceflow.studies.results import in_brief

_READ_AHEAD = 4  # summaries; one may take megabytes


class Index:
    """Keep one to ask again and again: it keeps the outlines that it has made."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._store = Store(url)
        self._known = index_files.read_entries(self._store)

    def before(self, summary: Summary, most: int) -> list[dict[str, Any]]:
        """The summaries of the newest runs that its trend may join, oldest first. No others are read."""
        runs = [run["run"] for run in comparable(summary, [*filter(None, self._look().values())])[-most:]]
        return [*map(in_brief, summaries(self._store, runs))][::-1]

    def entries(self) -> list[Entry]:
        """Of the runs that are published now, newest first."""
        return _entries(self._look())

    def write(self, without: Collection[str] = ()) -> str | None:
        """The page's URL, or None if an index.html of the user's own is in its place. `without` are IDs to leave out.

        There is no lock. Whoever writes last looks at the runs again afterwards, and so misses none.
        """
        runs, written, is_written = self._look(without), None, False
        while runs != written:
            sound = {run: found for run, found in runs.items() if found}
            is_written = index_files.write(self._store, sound, index_html(_entries(runs)))
            written, runs = runs, self._look(without)
        return f"{self._store.url}/{index_files.PAGE}" if is_written else None

    def _look(self, without: Collection[str] = ()) -> dict[str, dict[str, Any]]:
        """The outline of each published run, which is empty if its summary is damaged."""
        runs = [run for run in self._store.names("runs") if RUN_ID.fullmatch(run) and run not in without]
        found = dict(self._known)
        new = [run for run in runs if not found.get(run)]
        for run, content in zip(new, read_ahead(self._summary, new, _READ_AHEAD), strict=True):
            found[run] = None if content is None else _outline(run, content)
        self._known = {run: found[run] for run in runs if found[run] is not None}
        return self._known

    def _summary(self, run: str) -> bytes | None:
        """None while the run is unfinished."""
        try:
            return next(iter(self._store.get([f"runs/{run}/{SUMMARY}"]).values()), None)
        except (PermissionError, IsADirectoryError):
            return b""


def _outline(run: str, content: bytes) -> dict[str, Any]:
    summary = parse(content)
    try:
        found = outline(summary) if summary.get("run") == run else {}
        changes(found, found)
    except Exception:  # damage that leaves JSON may break a page in any way, and must not hide the other runs
        return {}
    return found


def _entries(runs: dict[str, dict[str, Any]]) -> list[Entry]:
    return entries_of(filter(None, runs.values()), [run for run, found in runs.items() if not found])
