"""Name patterns such as "{sitting}/{subject}_*.jpg", matched without backtracking and with every reading in view."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from faceflow.datasets.importers.finding import is_image
from faceflow.datasets.tables import column_name
from faceflow.errors import InputError

MAX_PARTS = 60
_PART = re.compile(r"\{([^{}:/]*)(?::([^{}/]*))?\}|(?<![^/])\*\*+/|\*+|\?|[^{}*?]+|.")
_IN_NAME, _DIGITS, _ANYTHING = re.compile("[^/]*"), re.compile("[0-9]*"), re.compile(".*", re.DOTALL)

Reading = tuple[str, ...]
"""The text that each part of a pattern takes from one path."""


@dataclass(frozen=True)
class _Part:
    """A text that must stand there, or else a run of `least` to `most` characters."""

    text: str = ""
    field: str = ""
    run: re.Pattern[str] = _IN_NAME
    least: int = 1
    most: int = 2**16
    prefers: str = ""
    folders: bool = False  # `**/` takes whole folders, or none

    def ends(self, path: str, starts: int) -> dict[int, int]:
        """Where it can end, for each of the `starts` at which it fits. A set of positions is the bits of a number."""
        found = {}
        if self.text:
            start = -1
            while (start := path.find(self.text, start + 1)) >= 0:
                if starts >> start & 1:
                    found[start] = 1 << start + len(self.text)
            return found
        slashes = sum(2 << at for at, letter in enumerate(path) if letter == "/") if self.folders else -1
        for start in _positions(starts):
            last = run.end() if (run := self.run.match(path, start, start + self.most)) else start
            if last >= start + self.least:
                found[start] = (2 << last) - (1 << start + self.least) & (slashes | 1 << start)
        return found


def _positions(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


class NamePattern:
    """Covers a whole path. A repeated field must have one text. With no suffix, or `.*`, any kind of image fits."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
        self._suffix = posixpath.splitext(f"_{text}")[1].lower() if is_image(text) else ""
        text = text[: -len(self._suffix)] if self._suffix else text.removesuffix(".*")
        self._parts = [self._part(match) for match in _PART.finditer(text)]
        if len(self._parts) > MAX_PARTS:
            raise InputError(f"The pattern has {len(self._parts)} parts, and the limit is {MAX_PARTS}. Shorten it.")
        named = [part.field for part in self._parts if part.field]
        self.fields = list(dict.fromkeys(named))
        self._repeated = {name for name in named if named.count(name) > 1}

    def _part(self, match: re.Match[str]) -> _Part:
        text, name, form = match[0], column_name(match[1] or ""), (match[2] or "").strip()
        if text[0] == "*":
            return _Part(run=_ANYTHING if text[:2] == "**" else _IN_NAME, least=0, folders=text[-1] == "/")
        if text == "?":
            return _Part(most=1)
        if text[0] not in "{}":
            return _Part(text)
        if not name:
            raise InputError(f"The pattern {self.pattern!r} has a brace without a field. Write fields as {{subject}}.")
        if re.fullmatch("[1-9][0-9]{0,2}", form):
            return _Part(field=name, least=int(form), most=int(form))
        if form not in ("", "d", "long", "short"):
            raise InputError(f"The pattern's {text} is unknown. After the colon, give d, a width, long or short.")
        return _Part(field=name, run=_DIGITS) if form == "d" else _Part(field=name, prefers=form)

    def match(self, paths: Sequence[str], notes: list[str]) -> dict[str, dict[str, str]]:
        """The fields of each path that fits. Paths that fit in several ways are all read alike, or refused."""
        found = {path: readings for path in paths if (readings := self._readings_of(path))}
        chosen = {path: next(iter(readings.values())) for path, readings in found.items()}
        if unsure := [path for path, readings in found.items() if len(self._outcomes(readings)) > 1]:
            way, first = self._likeliest(found, unsure), unsure[0]
            count = f"{len(unsure):,} of the names fit the pattern in several ways"
            if way is None:
                shown = " or as ".join(self._outcomes(found[first]))
                raise InputError(
                    f"{count}: {first!r} reads as {shown}. Say which: {{subject:long}} takes as much as it can, "
                    "{subject:short} as little, {subject:d} digits and {subject:3} three characters."
                )
            chosen |= {path: found[path][way] for path in unsure}
            notes.append(
                f"{count}. They were read like {first!r}, as {self._shown(chosen[first])}. "
                "If that is wrong, write {subject:short} or {subject:long}."
            )
        return {path: self._cells(reading) for path, reading in chosen.items()}

    def _cells(self, reading: Reading) -> dict[str, str]:
        return {part.field: text for part, text in zip(self._parts, reading, strict=True) if part.field}

    def _shown(self, reading: Reading) -> str:
        return ", ".join(f"{name} {text!r}" for name, text in self._cells(reading).items())

    def _outcomes(self, readings: dict[int, Reading]) -> list[str]:
        return list(dict.fromkeys(map(self._shown, readings.values()))) if len(readings) > 1 else [""]

    def _readings_of(self, path: str) -> dict[int, Reading]:
        path = unicodedata.normalize("NFC", path)
        stem, suffix = posixpath.splitext(path)
        if self._suffix:
            return self._readings(stem, self._parts) if suffix.lower() == self._suffix else {}
        return self._readings(stem, self._parts) or self._readings(path, self._parts)

    def _readings(self, path: str, parts: list[_Part]) -> dict[int, Reading]:
        """By the part that takes all that it can, while the others take the least."""
        steps, reached = [], 1
        for part in parts:
            steps.append(part.ends(path, reached))
            reached = 0
            for ends in steps[-1].values():
                reached |= ends
        cuts = [reached & 1 << len(path)]  # before each part: the positions that lie on some whole match
        if not cuts[0]:
            return {}
        for step in reversed(steps):
            cuts.insert(0, sum(1 << start for start, ends in step.items() if ends & cuts[0]))
        early, late = [next(_positions(cut)) for cut in cuts], [cut.bit_length() - 1 for cut in cuts]
        for at, part in enumerate(parts):
            if part.field in self._repeated and not part.text and early[at : at + 2] == late[at : at + 2]:
                text = path[early[at] : early[at + 1]]
                return self._readings(path, [replace(p, text=text) if p.field == part.field else p for p in parts])
        readings = {}
        for at in range(len(parts)) if early != late else [0]:
            if steps[at][early[at]] >> late[at + 1] & 1:
                bounds = early[: at + 1] + late[at + 1 :]
                readings[at] = tuple(path[bounds[place] : bounds[place + 1]] for place in range(len(parts)))
        for at, part in enumerate(parts):
            if part.field in self._repeated:
                readings = {way: own for way, own in readings.items() if own[at] == self._cells(own)[part.field]}
        for at, part in enumerate(parts):
            if part.prefers and readings:
                size = (max if part.prefers == "long" else min)(len(own[at]) for own in readings.values())
                readings = {way: own for way, own in readings.items() if len(own[at]) == size}
        return readings

    def _likeliest(self, found: dict[str, dict[int, Reading]], unsure: list[str]) -> int | None:
        """The way whose texts are most often numbers, known from the clear names, or shared by most subjects."""
        clear = [next(iter(found[path].values())) for path in found.keys() - set(unsure)]
        known = {(at, text) for reading in clear for at, text in enumerate(reading)}
        open_parts = [at for at, part in enumerate(self._parts) if not part.text]
        subject = next((at for at in open_parts if self._parts[at].field == "subject"), open_parts[0])
        scores: dict[tuple[str, ...], tuple[int, int]] = {}
        for way in range(len(self._parts)):
            if any(way not in found[path] for path in unsure):
                continue
            readings = [found[path][way] for path in unsure]
            owners = defaultdict(set)
            for reading in clear + readings:
                for at in open_parts:
                    owners[at, reading[at]].add(reading[subject])
            if (people := len({reading[subject] for reading in clear + readings})) > 1:
                usual = known | {key for key, own in owners.items() if len(own) >= max(2, people / 2)}
                texts = ((at, reading[at]) for reading in readings for at in open_parts)
                score = sum(key in usual or not any(map(str.isalpha, key[1])) for key in texts)
                outcome = tuple(map(self._shown, readings))
                scores[outcome] = max(scores.get(outcome, (0, 0)), (score, way))
        ranked = sorted(scores.values(), reverse=True)
        is_clear = len(ranked) == 1 or (len(ranked) > 1 and ranked[0][0] - ranked[1][0] >= len(unsure) / 2)
        return ranked[0][1] if is_clear else None
