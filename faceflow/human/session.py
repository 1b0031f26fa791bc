"""One participant's way through the trials. All state is in the records, so a server may stop at any moment."""

import base64
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from faceflow.human.records import Record
from faceflow.human.study import LinkClosedError, Participant, Study

Answer = Literal["same", "different", "timeout", "interrupted"]
ANSWER_MAY_TAKE = timedelta(minutes=10)  # beyond the time limit: a page holds its answer while the server is away


class OutOfTurnError(Exception):
    """The page is behind: the pair was shown or answered already, perhaps in another tab."""


class Response(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    answer: Answer
    response_ms: float | None = Field(default=None, ge=0)
    """From the frame in which both faces were painted."""
    input: Literal["key", "touch", "pen", "mouse"] | None = None

    @model_validator(mode="after")
    def _only_answers_are_timed(self) -> Self:
        if (self.answer in ("same", "different")) != (self.response_ms is not None):
            raise ValueError("an answer needs a response time, and only an answer has one")
        return self


class Session:
    def __init__(self, study: Study, participant: Participant) -> None:
        self._study, self._records, self._participant = study, study.records, participant
        self._trials, self._folder = participant.trials, participant.folder

    def state(self) -> Record:
        """All that the page knows of the study. It is the same for everyone but for `consented` and `next`."""
        settings, names = self._study.settings, self._records.names(self._folder)
        height, width = self._study.run.stimulus_shape
        blocks = groupby(self._trials, lambda trial: None if trial.practice else trial.case)
        return {
            "consent": settings.consent,
            "consented": f"{self._folder}/consent" in names,
            "next": sum(name.endswith("-shown") for name in names),
            "blocks": [{"practice": case is None, "pairs": len(list(trials))} for case, trials in blocks],
            "limit_ms": settings.seconds * 1000,
            "width": width,
            "height": height,
        }

    def consent(self, scripted: bool) -> None:
        self._create("consent", {"scripted": scripted})

    def show(self, index: int, tab: str | None = None) -> Record:
        """Hand out a pair to one tab. It is noted first, so that no failure can give a second look.

        That tab may ask again if the reply was lost. A reloaded page is another tab.
        The pixels go raw: every pair has the same length in bytes, and takes the same time to decode.
        """
        before = self._name(index - 1, "shown") if index else f"{self._folder}/consent"
        if not 0 <= index < len(self._trials) or not self._records.has(before):
            raise OutOfTurnError
        trial = self._trials[index]
        pixels = self._study.run.stimuli(trial.case, [trial.left, trial.right])
        if not self._create(_event(index, "shown"), {"tab": tab}):
            first = self._records.read(self._name(index, "shown"))
            if not tab or first.get("tab") != tab or self._records.has(self._name(index, "answer")):
                raise OutOfTurnError
        return {"pixels": base64.b64encode(pixels.tobytes()).decode()}

    def answer(self, index: int, response: Response) -> None:
        """Store the first response to a shown pair, even if another tab has gone on since.

        The page may send that one again if it missed the receipt.
        """
        if not 0 <= index < len(self._trials) or not self._records.has(self._name(index, "shown")):
            raise OutOfTurnError
        if (response.response_ms or 0) > self._study.settings.seconds * 1000:
            response = Response(answer="timeout")
        if not self._create(_event(index, "answer"), response.model_dump()):
            first = self._records.read(self._name(index, "answer"))
            if any(first[key] != value for key, value in response.model_dump().items()):
                raise OutOfTurnError

    def count_answers(self) -> int:
        return sum(name.endswith("-answer") for name in self._records.names(self._folder))

    def history(self) -> list[Record]:
        """A record for each pair shown so far: the response, `shown_at` and `scripted`.

        A pair without a response was interrupted, unless it may still be on the screen: that one is left out.
        """
        names = self._records.names(self._folder)
        stored = dict(zip(names, self._records.read_all(names), strict=True))
        scripted = stored.get(f"{self._folder}/consent", {}).get("scripted", False)
        unanswered = Response(answer="interrupted").model_dump()
        return [
            {**stored.get(self._name(index, "answer"), unanswered), "shown_at": shown["at"], "scripted": scripted}
            | {"trial": index + 1, **trial._asdict()}
            for index, trial in enumerate(self._trials)
            if (shown := stored.get(self._name(index, "shown"))) and not self._is_on_screen(index, stored)
        ]

    def _is_on_screen(self, index: int, stored: dict[str, Record]) -> bool:
        if self._name(index, "answer") in stored or self._name(index + 1, "shown") in stored:
            return False
        waited = datetime.now(UTC) - datetime.fromisoformat(stored[self._name(index, "shown")]["at"])
        return waited < timedelta(seconds=self._study.settings.seconds) + ANSWER_MAY_TAKE

    def _create(self, event: str, record: Record) -> bool:
        """Store a record, and take it back if a withdrawal or an erasure overtook the request."""
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        created = self._records.create(f"{self._folder}/{event}", record | {"at": now})
        try:
            self._study.check_link(self._participant)
        except LinkClosedError:
            if created:
                self._records.delete(self._folder, prefix=event)
            raise
        return created

    def _name(self, index: int, event: str) -> str:
        return f"{self._folder}/{_event(index, event)}"


def _event(index: int, event: str) -> str:
    return f"{index + 1:04d}-{event}"
