"""The `[gates]` table: what a run's rates must satisfy."""

from typing import Self

from pydantic import Field, model_validator

from faceflow.experiment.table import Settings


class Rule(Settings):
    """One `[[gates.rules]]` table. It covers every result row that has the rate, unless it names some."""

    rate: str
    at_least: float | None = Field(default=None, ge=0, le=1)
    at_most: float | None = Field(default=None, ge=0, le=1)
    max_drop: float | None = Field(default=None, ge=0, le=1)
    """How much worse than in the baseline run the rate may be, on the probes that both runs have."""
    recognizer: str | None = None
    eyes: str | None = None
    committee: str | None = None
    case: int | str | None = None

    @model_validator(mode="after")
    def _needs_a_limit(self) -> Self:
        if self.at_least is None and self.at_most is None and self.max_drop is None:
            raise ValueError(f"the rule for {self.rate!r} sets no limit. Give at_least, at_most or max_drop.")
        return self


class Gates(Settings):
    baseline: str | None = Field(default=None, pattern=r"^\w[\w-]*$")
    """The ID of the pinned run in the same store. Pruning keeps it."""
    rules: tuple[Rule, ...] = ()

    @model_validator(mode="after")
    def _drops_need_a_baseline(self) -> Self:
        if self.baseline is None and any(rule.max_drop is not None for rule in self.rules):
            raise ValueError('max_drop needs a run to compare with. Add baseline = "RUN ID" under [gates].')
        return self
