"""The `[templates]` table."""

from typing import Self

from pydantic import model_validator

from faceflow.experiment.table import Settings


class Templates(Settings):
    """The manifest's columns by which several images are pooled into one template."""

    column: str | None = None
    media: str | None = None
    """Images of one medium, such as a video's frames, are averaged, so that together they count as one."""
    weight: str | None = None

    @model_validator(mode="after")
    def _needs_a_column(self) -> Self:
        if (self.media or self.weight) and not self.column:
            raise ValueError('name the column that says which template an image is in: column = "template_id".')
        return self
