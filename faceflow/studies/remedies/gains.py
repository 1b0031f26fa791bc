"""What a chosen remedy does on the test: its paired changes, and the threshold that keeps the FMR."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from faceflow.experiment.axes import CLEAN
from faceflow.metrics.bootstrap import Estimate, mean_estimate
from faceflow.results.measurement import Measurement
from faceflow.results.rates import FACTORS, Key
from faceflow.results.result_set import ResultSet, Row
from faceflow.results.score_scale import ScoreScale
from faceflow.studies.remedies.schema import KeptFmr, RemedyChange

_RATES = ("rank1", "accuracy", "eer")


def rows_for(results: ResultSet, system: Key, poor: bool) -> list[Row]:
    """Its clean row, or one for each condition: with the points of the degraded picture, where it has those."""
    own = (row for row in results.rows if all(row.key[factor] == system[factor] for factor in FACTORS))
    by_condition = {row.key.get("condition", CLEAN): row for row in own}
    return [row for condition, row in by_condition.items() if (condition != CLEAN) == poor]


def changes(results: ResultSet, plain: Sequence[Row], remedied: Sequence[Row]) -> dict[str, RemedyChange]:
    """Of each rate's mean over the rows in which both have it."""
    paired: dict[str, list[tuple[Estimate, Estimate]]] = defaultdict(list)
    for rows in zip(plain, remedied, strict=True):
        before, after = (cast("Measurement", results.measure(row)).estimates for row in rows)
        for rate in (rate for rate in _RATES if rate in before and rate in after):
            paired[rate].append((before[rate], after[rate]))
    found = {}
    for rate, pairs in paired.items():
        first, second = map(mean_estimate, zip(*pairs, strict=True))
        difference, interval, p_value = results.bootstrap.difference(first, second)
        found[rate] = RemedyChange(
            plain=first.value, remedied=second.value, difference=difference, interval=interval, p_value=p_value
        )
    return found


def kept_fmr(clean: ResultSet, plain: Key, remedied: Key, scale: ScoreScale) -> KeptFmr | None:
    """At the plain row's deployed or working threshold."""

    def measured(system: Key) -> Measurement:
        return cast("Measurement", clean.measure(*rows_for(clean, system, poor=False)))

    if not (anchor := measured(plain).anchor()) or not (point := (own := measured(remedied)).keeping(anchor)):
        return None
    on_scale, new = scale.own(point["threshold"]), own.for_new_people(point["threshold"])
    return KeptFmr(plain=anchor.point, remedied=point, own_threshold=on_scale, scale=scale.name, new_people=new)
