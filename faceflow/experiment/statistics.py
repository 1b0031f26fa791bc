"""The `[statistics]` table."""

from pydantic import Field

from faceflow.experiment.table import Settings


class Statistics(Settings):
    threshold: float | dict[str, float] | None = None
    """The deployed threshold, or one for each recognizer by name. A distance at or below it is accepted."""
    confidence: float = Field(default=0.95, ge=0.5, le=0.999)
    resamples: int = Field(default=1000, ge=100, le=10_000)
    breakdowns: tuple[str, ...] | None = None
    """The manifest columns to break results down by. By default, all that hold a few groups."""
    splits: int = Field(default=0, ge=0, le=100)
    """How many further random splits of the subjects to evaluate."""

    def threshold_of(self, recognizer: str) -> float | None:
        return self.threshold.get(recognizer) if isinstance(self.threshold, dict) else self.threshold
