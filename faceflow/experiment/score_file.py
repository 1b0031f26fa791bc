"""The `[score_file]` table."""

from typing import ClassVar

from pydantic import Field

from faceflow.experiment.table import Settings


class ScoreFileSettings(Settings):
    paths: ClassVar[tuple[str, ...]] = ("mask", "target", "query")

    name: str = Field("imported", min_length=1)
    """The system's name in the results."""
    threshold: float | None = None
    """The deployed threshold, on the file's own scale."""
    mask: str | None = None
    """This and the two sigsets are for a BEE matrix, if they are not beside it."""
    target: str | None = None
    query: str | None = None
