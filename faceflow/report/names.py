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
    "single": CommitteeWords("single alignment", ""),
    "nearest": CommitteeWords("nearest alignment", "takes each gallery image's least distance to any of them"),
    "vote": CommitteeWords("plurality vote", "gives each of them a vote for its nearest subject"),
    "knn": CommitteeWords(
        "k-NN vote", "gives a vote to each of the k closest pairs of one of them and a gallery image"
    ),
    "weighted": CommitteeWords("weighted mean", "averages their distances, with more weight on small moves"),
    "soft": CommitteeWords(
        "soft minimum", "is like the least distance, but several close ones count for more than one"
    ),
    "mean": CommitteeWords("mean template", "compares the mean of their templates"),
}


def committee(key: str) -> str:
    return COMMITTEES[key].name if key in COMMITTEES else key


def committees_explained(keys: Iterable[str]) -> str:
    """For a caption. Nothing where no eyes were perturbed."""
    if not (own := [COMMITTEES[key] for key in dict.fromkeys(keys) if key in COMMITTEES and key != "single"]):
        return ""
    return " ".join(
        [
            f"Eye perturbation ({EYE_PERTURBATION}) aligns a probe at many positions around its eyes, in place of a "
            "single one, and so makes many faces of it.",
            *(f"The {words.name} {words.meaning}." for words in own),
        ]
    )


def region(name: int | str, parts: Sequence[str]) -> str:
    """A numbered region goes by its facial parts, and a user's own by its name."""
    return name if isinstance(name, str) else " + ".join(parts)
