"""How many false matches a rate rests on, and how to say that they are few."""

from collections.abc import Mapping
from typing import Any

from faceflow.results.rates import rate_name

WORKING_TARGETS = {f"FMR {target:g}": target for target in (1e-3, 1e-2)}
"""A working threshold is set for the first of these that rests on ten false matches."""
SEARCH_TARGET = 0.01
"""The share of strangers that a search aims to accept."""
ENOUGH_ERRORS = 30
"""The rule of 30: so many independent errors put a rate within 30 % of the truth, with 90 % confidence."""


def few(count: int | None, noun: str = "false match") -> str:
    """Such as "only 3 false matches", or nothing where there are enough. Earlier runs have no counts."""
    if count is None or count >= ENOUGH_ERRORS:
        return ""
    plural = "" if count <= 1 else "es" if noun.endswith("ch") else "s"
    return f"{f'only {count}' if count else 'no'} {noun}{plural}"


def errors_behind(row: Mapping[str, Any], rate: str) -> int | None:
    """The false matches, or false alarms, of a rate of a row of summary.json, by the name that gates use."""
    counts = {rate_name("fnmr", point["target"]): point.get("false_matches") for point in row.get("fnmr_at_fmr", ())}
    counts |= {rate_name("fnir", point["target"]): point.get("false_alarms") for point in row.get("fnir_at_fpir", ())}
    counts |= {"eer": row.get("eer_false_matches"), "fmr": (row.get("deployed") or {}).get("false_matches")}
    return counts.get(rate)


def rests_on(row: Mapping[str, Any], rate: str) -> str:
    return few(errors_behind(row, rate), "false alarm" if rate.startswith("fnir") else "false match")
