"""An experiment: what to run, on which faces."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from faceflow.experiment.cluster import Cluster
from faceflow.experiment.components import Components
from faceflow.experiment.gates import Gates
from faceflow.experiment.perturbation import Perturbation
from faceflow.experiment.robustness import Robustness
from faceflow.experiment.score_file import ScoreFileSettings
from faceflow.experiment.sensitivity import Sensitivity
from faceflow.experiment.statistics import Statistics
from faceflow.experiment.storage import Storage
from faceflow.experiment.table import Settings
from faceflow.experiment.templates import Templates
from faceflow.plugins import BUILT_IN

Committee = Literal["single", "nearest", "vote", "knn", "weighted", "soft", "mean"]
COMMITTEES: tuple[Committee, ...] = ("single", "nearest", "vote", "knn", "weighted")  # the paper's, and the default
ADAPTIVE_COMMITTEES: tuple[Committee, ...] = ("single", "nearest")
_OWN_KEYS = ("flip", "harden", "committees")  # of a recognizer, whatever its plug-in
_GRID_KEYS = ("points", "search", "window", "window_pixels")

_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)


class Choice(Settings):
    """A recognizer or eye locator: a name, or a table with a name, a label for the results and its own options."""

    name: str
    label: str = Field(min_length=1)
    options: dict[str, JsonValue] = Field(default_factory=dict)
    perturbation: dict[str, JsonValue] = Field(default_factory=dict)
    flip: bool = False
    harden: bool | dict[str, JsonValue] = False  # or the conditions to expect
    committees: Annotated[tuple[Committee, ...], _one_or_more, Field(min_length=1)] | None = None  # its own

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        """Other keys are options, which the plug-in itself checks."""
        values = {"name": values} if isinstance(values, str) else values
        if not isinstance(values, dict) or not isinstance(values.get("name"), str):
            raise ValueError('give a name, or a table with one: {name = "pca", distance = "euclidean"}.')
        rest = dict(values)
        name, options, grid = rest.pop("name"), rest.pop("options", {}), rest.pop("perturbation", {})
        if not isinstance(options, dict) or not isinstance(grid, dict):
            raise ValueError("options and perturbation must be tables.")
        if "tradeoff" in grid:
            raise ValueError("tradeoff covers every recognizer. Move it to the [perturbation] table.")
        own = {"label": rest.pop("label", name)} | {key: rest.pop(key) for key in _OWN_KEYS if key in rest}
        grid = grid | {key: rest.pop(key) for key in _GRID_KEYS if key in rest}
        return {"name": name, "options": options | rest, "perturbation": grid, **own}


class Experiment(Settings):
    """The keys are those of the experiment file: see docs/experiment.md."""

    paths: ClassVar[tuple[str, ...]] = ("manifest", "pairs")

    title: str = Field("", max_length=200)
    manifest: str
    study: Literal["perturbation", "robustness", "components", "sensitivity", "scores"] = "perturbation"
    recognizers: Annotated[tuple[Choice, ...], _one_or_more] = Field(("pca",), min_length=1, validate_default=True)
    eyes: Annotated[tuple[str, ...], _one_or_more, Field(min_length=1)] | None = None
    gallery_eyes: Annotated[tuple[str, ...], _one_or_more, Field(min_length=1)] | None = None
    locators: Annotated[tuple[Choice, ...], _one_or_more] = ()
    committees: Annotated[tuple[Committee, ...], _one_or_more, Field(min_length=1)] | None = None
    recommend: bool = False
    probes: Literal["all", "latest"] = "all"
    pairs: str | None = None
    seed: int = Field(0, ge=0)
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    allow_overlap: bool = False
    allow_duplicates: bool = False
    templates: Templates = Field(default_factory=Templates)
    perturbation: Perturbation = Field(default_factory=Perturbation)
    robustness: Robustness = Field(default_factory=Robustness)
    components: Components = Field(default_factory=Components)
    sensitivity: Sensitivity = Field(default_factory=Sensitivity)
    score_file: ScoreFileSettings = Field(default_factory=ScoreFileSettings)
    statistics: Statistics = Field(default_factory=Statistics)
    gates: Gates = Field(default_factory=Gates)
    storage: Storage = Field(default_factory=Storage)
    cluster: Cluster = Field(default_factory=Cluster)
    folder: str = ""  # where relative paths start and plug-in modules are sought; by default the file's folder

    @property
    def kind(self) -> str:
        """Its study; a pair list makes one of its own of the default."""
        return "pairs" if self.pairs and self.study == "perturbation" else self.study

    def perturbation_of(self, recognizer: Choice) -> Perturbation:
        shared = self.perturbation.model_dump()
        if recognizer.perturbation.keys() & {"window", "window_pixels"}:
            del shared["window"], shared["window_pixels"]
        return Perturbation.model_validate(shared | recognizer.perturbation)

    def committees_of(self, recognizer: Choice) -> tuple[Committee, ...]:
        adaptive = self.perturbation_of(recognizer).search == "adaptive"
        return recognizer.committees or self.committees or (ADAPTIVE_COMMITTEES if adaptive else COMMITTEES)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        lists = {
            "recognizers": [choice.label for choice in self.recognizers],
            "locators": [choice.label for choice in self.locators],
            "eyes": self.eyes,
            "gallery_eyes": self.gallery_eyes,
            "committees": self.committees,
            **{f"committees of {choice.label}": choice.committees for choice in self.recognizers},
        }
        for key, names in lists.items():
            for name, count in Counter(names or ()).items():
                if count > 1:
                    remedy = 'Give each a label: label = "...".' if key in ("recognizers", "locators") else "Drop one."
                    raise ValueError(f"{key} has {name!r} {count} times. {remedy}")
        for key in (key for key in _OWN_KEYS if any(getattr(choice, key) for choice in self.locators)):
            raise ValueError(f"{key} is a key of a recognizer, not of a locator. Move it.")
        for recognizer in self.recognizers:
            refused = [name for name in self.committees_of(recognizer) if name not in ADAPTIVE_COMMITTEES]
            if refused and self.perturbation_of(recognizer).search == "adaptive":
                raise ValueError(
                    f"the committees {', '.join(refused)} need the whole grid, but {recognizer.label} has an adaptive "
                    'search. Drop them, or set search = "exhaustive".'
                )
        return self

    def public(self) -> dict[str, Any]:
        """The settings as they go into a report: no cluster, only the names of files, and no possible secret."""
        shown = self.model_dump(mode="json", exclude={"cluster", "folder", "score_file"})
        for kind, built_in in BUILT_IN.items():
            for choice in shown[f"{kind}s"]:
                choice["options"] = _each_text(choice["options"], _file_name if choice["name"] in built_in else _hidden)
        for own in shown["robustness"]["disturbances"]:
            own["options"] = _each_text(own["options"], _hidden)
        shown = _each_text(shown, lambda text: _file_name(text) if _LOCATION.match(text) else text)
        return {**shown, "title": " ".join(self.title.split()) or None}


_LOCATION = re.compile(r"^(\w+://|[/\\~]|[A-Za-z]:[/\\])")


def _file_name(location: str) -> str:
    return re.split(r"[/\\@]", location.split("?")[0].rstrip("/\\"))[-1]


def _hidden(text: str) -> str:
    """There is no telling which text among a plug-in's options is a password."""
    return "(hidden)"


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
