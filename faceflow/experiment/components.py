"""The `[components]` table."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from faceflow.experiment.table import Settings

MOST_REGIONS = 32

Length = Annotated[int, Field(ge=4, le=64)]
Points = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]


class UserRegion(Settings):
    """The hull of some landmark groups. A plain list of groups stands for this table."""

    groups: tuple[str, ...] = Field(min_length=1)
    size: tuple[Length, Length] | None = None
    """Width and height for PCA. By default the mean region's proportions, at the resolution of the four cases."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, values: Any) -> Any:
        return {"groups": values} if isinstance(values, list | tuple) else values


class Components(Settings):
    paths: ClassVar[tuple[str, ...]] = ("model",)

    landmarks: Literal["fitted", "marked"] = "fitted"
    model: str | None = None
    """A saved appearance model to fit with. By default one is trained on the training images' landmarks."""
    cases: tuple[Literal[1, 2, 3, 4], ...] = (1, 2, 3, 4)
    regions: dict[str, UserRegion] = Field(default_factory=dict, max_length=MOST_REGIONS)
    groups: dict[str, Points] = Field(default_factory=dict)
    """Landmark groups by name, as indices from 0. They add to a known scheme's, or define another scheme."""
    hull: Literal["own", "mean"] = "own"
    standardise: bool = True

    @field_validator("regions")
    @classmethod
    def _names_differ_from_cases(cls, regions: dict[str, UserRegion]) -> dict[str, UserRegion]:
        for name in regions:
            if not name.strip() or name.strip().isdigit():
                raise ValueError(f"the region {name!r} needs a name in words: numbers stand for the four cases.")
        return regions

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.cases and not self.regions:
            raise ValueError("there is nothing to study. Name some cases, or define a region.")
        if len(set(self.cases)) < len(self.cases):
            raise ValueError("cases names a case twice. Keep one of each.")
        if self.model and self.landmarks == "marked":
            raise ValueError('a model is only used to fit landmarks. Remove it, or set landmarks = "fitted".')
        return self
