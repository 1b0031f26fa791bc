"""The summary's `recommendations`: one for each recognizer and deployable source of eyes."""

from typing import TypedDict

from faceflow.results.schema import ChosenPoint, NewPeople
from faceflow.studies.statistics.schema import Change


class TriedRemedy(TypedDict):
    remedy: str  # "none", "flip", "harden", a committee, or such as "harden+soft"
    clean_error: float
    poor_error: float
    gain: float  # how much lower the error of all probes is than with none
    p_value: float | None
    verdict: str  # "chosen"; it "harms" clean probes; its gain is "unclear"; "beaten" by a dearer one; or "needless"
    enrol_embeddings: int  # an image
    query_embeddings: int
    enrol_ms: float | None  # on one thread, from the file, without locating
    query_ms: float | None  # with its comparisons


class TrialRecord(TypedDict):
    source: str  # "held-out", "gallery" or "disturbed"
    subjects: int
    probes: int
    failed: int  # of the probes: without a face, or without an enrolled mate
    conditions: list[str]
    remedies: list[TriedRemedy]


class RemedyChange(Change):
    plain: float
    remedied: float


class KeptFmr(TypedDict):
    plain: ChosenPoint
    remedied: ChosenPoint
    own_threshold: float | None  # the remedy's, on its `scale`
    scale: str
    new_people: NewPeople | None


class Recommendation(TypedDict):
    recognizer: str
    eyes: str
    remedy: str
    line: str | None  # for the experiment file
    plain_row: str
    row: str
    added: str | None  # the label of the recognizer that the run gained for it
    trial: TrialRecord | None  # None where the recognizer can take no remedy
    clean: dict[str, RemedyChange]  # on the test, by rate
    poor: dict[str, RemedyChange]  # the mean over a robustness run's conditions
    threshold: KeptFmr | None
