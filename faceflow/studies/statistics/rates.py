"""The names by which gates, comparisons and splits know a result row's rates."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from faceflow.errors import InputError, suggestion

FMR_TARGETS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
FPIR_TARGETS = (1e-1, 1e-2, 1e-3)

HIGHER_IS_BETTER = ("rank1", "rank5", "rank10", "accuracy")
DEPLOYED = ("fmr", "fnmr", "frr")
FAILURES = ("failure_rate", "genuine_failure_rate", "impostor_failure_rate")
_OF_IMAGES = ("failure_to_acquire", "failure_to_enrol")
WITHOUT_DISTANCES = ("rank1", "rank5", "rank10", *FAILURES, *_OF_IMAGES)
_PLAIN = (*HIGHER_IS_BETTER, "eer", *FAILURES, *_OF_IMAGES)


def rate_name(rate: str, target: float) -> str:
    """Such as "fnmr@1e-3"."""
    return f"{rate}@1e{round(math.log10(target))}"


RATES = (
    *_PLAIN,
    *DEPLOYED,
    *(rate_name("fnmr", target) for target in FMR_TARGETS),
    *(rate_name("fnir", target) for target in FPIR_TARGETS),
)


def rates_of(row: Mapping[str, Any]) -> dict[str, float]:
    """The rates that a row of summary.json has measured."""
    rates = {name: row.get(name) for name in _PLAIN}
    rates |= {name: (row.get("deployed") or row).get(name) for name in DEPLOYED}
    rates |= {rate_name("fnmr", point["target"]): point["fnmr"] for point in row.get("fnmr_at_fmr", ())}
    rates |= {rate_name("fnir", point["target"]): point["fnir"] for point in row.get("fnir_at_fpir", ())}
    return {name: value for name, value in rates.items() if value is not None}


def known_rate(name: str, where: str) -> str:
    """The rate's own name; "FNMR@0.001" is "fnmr@1e-3"."""
    rate, _, target = name.lower().replace(" ", "").partition("@")
    with suppress(ValueError):
        if float(target) in (*FMR_TARGETS, *FPIR_TARGETS):
            rate, target = rate_name(rate, float(target)), ""
    if target or rate not in RATES:
        raise InputError(f"{where}: there is no rate {name!r}. {suggestion(name, RATES)}")
    return rate


def worsening(rate: str, difference: float) -> float:
    """How much worse a rate has become, if it has changed by `difference`."""
    return -difference if rate in HIGHER_IS_BETTER else difference
