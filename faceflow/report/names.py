"""Words for the keys of an experiment, so that a figure or a table needs no manual beside it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

EYE_PERTURBATION = "Min, Bowyer and Flynn"
FACIAL_COMPONENTS = "Nam, Kang and Park"
SOURCES = {"detected": "Haar-cascade", "yunet": "YuNet"}
"""The built-in locators, in words that go before "eyes"."""


class CommitteeWords(NamedTuple):
    name: str
    meaning: str


COMMITTEES = {
    "single": CommitteeWords("single alignment", "moves no eye"),
    "nearest": CommitteeWords("nearest alignment", "scores each enrolled image by the closest of these faces"),
    "vote": CommitteeWords("plurality vote", "lets each face vote for its closest subject"),
    "knn": CommitteeWords("k-NN vote", "lets the k closest pairs of a face and an enrolled image vote"),
    "weighted": CommitteeWords("weighted mean", "averages the faces' distances, with more weight on small moves"),
    "soft": CommitteeWords("soft minimum", "follows the closest face, but several close ones count for more than one"),
    "mean": CommitteeWords("mean template", "averages the faces' templates"),
}


def committee(key: str) -> str:
    return COMMITTEES[key].name if key in COMMITTEES else key


def committees_explained(keys: Iterable[str], with_keys: bool = False) -> str:
    """For a caption, or nothing where no eyes were perturbed. `with_keys` is for a table that is headed by these."""
    own = {key: COMMITTEES[key] for key in keys if key in COMMITTEES}
    if not own.keys() - {"single"}:
        return ""
    told = (
        f"The {words.name}" + f" (\u201c{key}\u201d)" * with_keys + f" {words.meaning}."
        for key, words in own.items()
        if with_keys or key != "single"
    )
    return " ".join([f"Eye perturbation ({EYE_PERTURBATION}) cuts many faces from a probe by moving its eyes.", *told])


def region(name: int | str, parts: Sequence[str]) -> str:
    """A numbered region goes by its facial parts, and a user's own by its name."""
    return name if isinstance(name, str) else " + ".join(parts)
