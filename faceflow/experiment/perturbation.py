"""The `[perturbation]` table."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from faceflow.experiment.table import Settings

WIDEST_WINDOW = 0.7  # eye distances: in a wider one the two eyes could all but meet
DENSITIES = tuple(side**2 + (side - 1) ** 2 for side in range(1, 12))


class Perturbation(Settings):
    points: int | None = None  # an eye; by default what the recognizer can afford
    search: Literal["exhaustive", "adaptive"] = "exhaustive"
    window: float | None = Field(None, gt=0, le=WIDEST_WINDOW)  # its width, in eye distances
    window_pixels: float | None = Field(None, gt=1, le=1000)  # the same in pixels, in the place of `window`
    k: int = Field(25, ge=1, le=10_000)  # of the `knn` committee
    tradeoff: bool = False  # also compare windows, densities and adaptive search, and recommend one

    @field_validator("points")
    @classmethod
    def _is_a_lattice(cls, points: int | None) -> int | None:
        if points is not None and points not in DENSITIES:
            raise ValueError(f"{points} is no density of the grid. Choose from {', '.join(map(str, DENSITIES))}.")
        return points

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.window_pixels is not None and self.window is not None:
            raise ValueError("give either window or window_pixels, not both.")
        return self
