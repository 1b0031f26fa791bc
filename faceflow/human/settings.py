"""What a human study asks of its participants. The settings are fixed when the study is first served."""

from typing import Any

from pydantic import Field, ValidationError, field_validator

from faceflow.errors import InputError
from faceflow.experiment.table import Settings

MOST_PARTICIPANTS = 2_000
MOST_SCORED_PAIRS = 2_000  # over all cases: more than an hour and a half at the paper's pace

CONSENT = """\
This is a study of which parts of the face people use to tell one person from another. You will compare pairs of \
pictures of faces.

Your answers, their timing and whether you gave them by key or by touch are stored under the name that the \
researcher gave to your link. The page uses no camera, microphone or cookie.

Taking part is voluntary. You may stop at any time by closing the page, and you may ask the researcher to delete \
your answers. Please do not copy or photograph the pictures."""


class HumanSettings(Settings):
    pairs: int = Field(40, ge=2, le=MOST_SCORED_PAIRS)
    """Scored pairs a case, half of them of one person."""
    practice: int = Field(8, ge=0, le=100)
    seconds: float = Field(2.0, ge=0.1, le=600)
    cases: tuple[str, ...] = Field(min_length=1)
    match: tuple[str, ...]
    """The manifest columns on which each different-person pair equals a same-person pair."""
    consent: str = Field(CONSENT, min_length=1)
    seed: int = Field(ge=0)

    @field_validator("pairs")
    @classmethod
    def _is_even(cls, pairs: int) -> int:
        if pairs % 2:
            raise ValueError("give an even number, so that half the pairs show the same person")
        return pairs


def checked_settings(values: dict[str, Any]) -> HumanSettings:
    try:
        settings = HumanSettings(**values)
    except ValidationError as error:
        faults = (f"--{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}." for fault in error.errors())
        raise InputError(" ".join(faults)) from None
    if (total := settings.pairs * len(settings.cases)) > MOST_SCORED_PAIRS:
        raise InputError(
            f"Each participant would judge {total:,} pairs, and the limit is {MOST_SCORED_PAIRS:,}. "
            "Lower --pairs, or name fewer --cases."
        )
    return settings


def refuse_changes(fixed: HumanSettings, asked: dict[str, Any], url: str) -> None:
    """Answers given under different settings cannot be pooled, so a study keeps those it began with."""
    changes = [
        f"another --{name}" if name in ("consent", "seed") else f"--{name} {_as_option(getattr(fixed, name))}"
        for name, value in asked.items()
        if value != getattr(fixed, name)
    ]
    if changes:
        raise InputError(
            f"The study in {url} began with {' and '.join(changes)}, and its settings cannot change. "
            "Leave the option out to carry on, or begin another study with --name."
        )


def _as_option(value: Any) -> str:
    return (",".join(value) or "none") if isinstance(value, tuple) else f"{value:g}"
