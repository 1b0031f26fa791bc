"""Stored values are distances. People read them on the recognizer's own scale: a cosine of 0.35, not -0.35."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

_THRESHOLDS = ("threshold", "eer_threshold", "thresholds")
_PARTS = ("results", "components", "breakdowns")


def spelled(score: float) -> str:
    """With enough figures to copy as a threshold, also where a system's scores run into thousands."""
    short = f"{score:.{4 if abs(score) < 1 else 5 if abs(score) < 100 else 8}g}"
    with np.errstate(over="ignore"):
        stored = float(short), float(np.float32(short))
    for tie in stored:
        if score != tie == math.nextafter(score, tie):  # it just shuts out a round score, on which many may tie
            farther, away = (min, -math.inf) if score < tie else (max, math.inf)
            return repr(float(farther(score, math.nextafter(float(short), away))))
    return short


class ScoreScale(NamedTuple):
    name: str = "distance"  # or "cosine" or "similarity", which are minus the distance

    @classmethod
    def of(cls, summary: Mapping[str, Any], recognizer: str) -> Self:
        """Runs of the first release recorded a scale only for score files."""
        negated = str(summary.get("settings", {}).get("scores")).startswith("similarities")
        return cls(summary.get("scales", {}).get(recognizer, "similarity" if negated else "distance"))

    @property
    def is_distance(self) -> bool:
        return self.name == "distance"

    def own(self, distance: float | None) -> float | None:
        return distance if distance is None or self.is_distance else 0.0 - distance

    def score(self, distance: float) -> str:
        """Such as "a cosine of 0.35"."""
        return f"a {self.name} of {spelled(distance if self.is_distance else 0.0 - distance)}"

    def accepted(self, threshold: float) -> str:
        """Such as "a cosine of 0.35 or more"."""
        return f"{self.score(threshold)} or {'less' if self.is_distance else 'more'}"


def with_own_scale(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The summary with `own_threshold` beside each `threshold`, and so for the other keys that hold thresholds."""

    def extended(part: Any, scale: ScoreScale) -> Any:
        if isinstance(part, list):
            return [extended(one, scale) for one in part]
        if not isinstance(part, dict):
            return part
        own = {
            f"own_{key}": [*map(scale.own, part[key])] if isinstance(part[key], list) else scale.own(part[key])
            for key in _THRESHOLDS
            if key in part
        }
        return {key: extended(value, scale) for key, value in part.items()} | own

    parts = {name: summary[name] for name in _PARTS if name in summary}
    return dict(summary) | {
        name: [extended(row, ScoreScale.of(summary, row["recognizer"])) for row in rows] for name, rows in parts.items()
    }
