"""The `[templates]` table."""

from faceflow.experiment.table import Settings


class Templates(Settings):
    """The manifest's columns by which several images are pooled into one template."""

    column: str | None = None
    media: str | None = None
    """Images of one medium, such as a video's frames, are averaged, so that together they count as one."""
    weight: str | None = None
