"""A study as it is stored: its settings, its pool of pairs, and its participants with their links and trials.

URL/human/RUN/NAME/ holds study.json (the settings and the pool), key.json (which makes the links), participants/
(names and trials), answers/ (consent, and two records a trial), withdrawn/ (ended links) and report/.
"""

import hashlib
import hmac
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from faceflow.errors import InputError, suggestion
from faceflow.human import design
from faceflow.human.pairs import TooFewPairsError, Twin, Unit
from faceflow.human.records import Record, Records
from faceflow.human.run import ComponentsRun
from faceflow.human.schedule import Trial, schedule, without_subjects
from faceflow.human.settings import MOST_PARTICIPANTS, HumanSettings, refuse_changes

FORMAT = 1
TOKEN_BYTES = 18


class LinkClosedError(Exception):
    """The participant has withdrawn, or the study has ended because it or its run was deleted."""

    def __init__(self, reason: Literal["withdrawn", "ended"]) -> None:
        self.reason = reason


@dataclass(frozen=True)
class Participant:
    number: int
    name: str
    subjects: frozenset[str]
    """The faces that this participant must not see."""
    trials: list[Trial]

    @property
    def folder(self) -> str:
        return f"answers/{self.number:04d}"


class Study:
    def __init__(self, run: ComponentsRun, records: Records) -> None:
        stored = records.read("study")
        if stored["format"] > FORMAT:
            raise InputError(f"{records.url} has format {stored['format']}, and this faceflow reads {FORMAT}. Upgrade.")
        if stored["stimuli"] != run.fingerprint:
            raise InputError(f"The stimuli in {run.url} have changed since {records.url} began. Restore the run.")
        self.run, self.records, self.settings = run, records, HumanSettings(**stored["settings"])
        self._pool = [Unit(_twin(same), _twin(crossed)) for same, crossed in stored["pool"]]
        self._image_numbers = {name: number for number, name in enumerate(run.images)}
        self._invited: list[Participant] = []
        self._by_token: dict[bytes, Participant] = {}
        self._read_new_participants()

    @classmethod
    def find(cls, run: ComponentsRun, name: str) -> "Study | None":
        records = Records(run.study_url(name))
        return cls(run, records) if records.has("study") else None

    @classmethod
    def begin_or_resume(cls, run: ComponentsRun, name: str, options: dict[str, Any]) -> "Study":
        """`options` are fields of `HumanSettings`, with None for one that was not given."""
        records, given = Records(run.study_url(name)), design.given_options(run, options)
        if not records.has("study"):
            settings = design.new_settings(run, given)
            pool = [[unit.same, unit.crossed] for unit in design.draw_pool(run, settings)]
            stored = {"format": FORMAT, "stimuli": run.fingerprint, "settings": settings.model_dump(), "pool": pool}
            try:
                records.create("key", {"key": secrets.token_hex(32)}, private=True)
                records.create("study", stored)
            except OSError as error:
                raise InputError(
                    f"Cannot keep answers in {records.url}: {error}. Copy the store to a place where you may write "
                    "(a disk must have hard links: not FAT or exFAT)."
                ) from None
        study = cls(run, records)
        refuse_changes(study.settings, given, records.url)
        return study

    @property
    def participants(self) -> list[Participant]:
        """Without those who withdrew."""
        withdrawn = set(self.records.names("withdrawn"))
        return [participant for participant in self._invited if _withdrawal(participant) not in withdrawn]

    @property
    def invited(self) -> int:
        return len(self._invited)

    @property
    def repeated_pictures(self) -> int:
        uses = Counter(picture for unit in self._pool for picture in unit.pictures)
        return sum(count > 1 for count in uses.values())

    def invite(self, roster: Mapping[str, frozenset[str]]) -> None:
        """Fix the trials of each new participant. `roster` gives the subjects that each must not see."""
        known = {participant.name: participant for participant in self._invited}
        if len(known.keys() | roster.keys()) > MOST_PARTICIPANTS:
            raise InputError(f"A study takes up to {MOST_PARTICIPANTS:,} participants. Begin another with --name.")
        for name, subjects in roster.items():
            if name in known and not subjects <= known[name].subjects:
                raise InputError(
                    f"{name!r} already has a link, to pairs chosen without knowing which subject they are. "
                    "End it with `faceflow human withdraw`, and list them under a new name."
                )
        new = [(name, subjects) for name, subjects in roster.items() if name not in known]
        planned = [self._plan(number, *entry) for number, entry in enumerate(new, start=self.invited + 1)]
        for record in planned:
            if not self.records.create(f"participants/{record['number']:04d}", record):
                raise InputError(f"Another command is adding participants to {self.records.url}. Try again.")
        self._read_new_participants()

    def named(self, name: str) -> Participant:
        known = {participant.name: participant for participant in self._invited}
        if name not in known:
            raise InputError(f"{self.records.url} has no participant {name!r}. {suggestion(name, known)}")
        return known[name]

    def withdraw(self, participant: Participant) -> None:
        """End a participant's link, and delete their consent and answers."""
        began = any(name.endswith("-shown") for name in self.records.names(participant.folder))
        self.records.create(_withdrawal(participant), {"began": began})
        self.records.delete(participant.folder)

    def withdrawals(self) -> dict[str, int]:
        """How many people left after they began, and how many links were ended before their first pair."""
        began = [record.get("began", True) for record in self.records.read_all(self.records.names("withdrawn"))]
        return {"withdrawn": began.count(True), "ended_unused": began.count(False)}

    def check_link(self, participant: Participant) -> None:
        """Asks the store each time, since another process withdraws and erases."""
        if not (self.records.has("study") and self.run.is_stored()):
            raise LinkClosedError("ended")
        if self.records.has(_withdrawal(participant)):
            raise LinkClosedError("withdrawn")

    def token(self, participant: Participant) -> str:
        code = hmac.digest(self._key, str(participant.number).encode(), "sha256")
        return code[:TOKEN_BYTES].hex()  # mail and chat programs cut a final '-' or '_' off a link

    def holder_of(self, token: str) -> Participant | None:
        if len(self._by_token) < self.invited:
            self._by_token = {_hashed(self.token(participant)): participant for participant in self._invited}
        return self._by_token.get(_hashed(token))  # by hash, so that the time taken tells nothing of a token

    @cached_property
    def _key(self) -> bytes:
        try:
            return bytes.fromhex(self.records.read("key")["key"])
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"Cannot make the links: {error}. Serve as the user who began the study.") from None

    def _plan(self, number: int, name: str, subjects: frozenset[str]) -> Record:
        random, units = design.random_stream(self.run, self.settings, number), self._pool
        if subjects:
            try:
                units = without_subjects(units, self.run.faces(self.settings.match), subjects, random)
            except TooFewPairsError:
                raise InputError(
                    f"Without the face of {name!r}, {self.run.url} has too few pairs. "
                    "Leave this participant out, or begin a study with fewer --pairs under another --name."
                ) from None
        images = self.run.images
        trials = [
            [trial.case, images[trial.left], images[trial.right], trial.same, trial.practice]
            for trial in schedule(number - 1, units, self.settings, random)
        ]
        return {"number": number, "name": name, "subjects": sorted(subjects), "trials": trials}

    def _read_new_participants(self) -> None:
        numbers = self._image_numbers
        for record in self.records.read_all(self.records.names("participants")[self.invited :]):
            trials = [
                Trial(case, numbers[left], numbers[right], *rest) for case, left, right, *rest in record["trials"]
            ]
            self._invited.append(Participant(record["number"], record["name"], frozenset(record["subjects"]), trials))


def _twin(stored: list[list[int]]) -> Twin:
    (a1, a2), (b1, b2) = stored
    return (a1, a2), (b1, b2)


def _withdrawal(participant: Participant) -> str:
    return f"withdrawn/{participant.number:04d}"


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
