"""Checks of the options in a recognizer's table. Each returns the value, or raises a ValueError that names it."""

from collections.abc import Collection

from faceflow.errors import suggestion


def whole_number(name: str, value: int, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return value


def number(name: str, value: float, least: float, most: float) -> float:
    if type(value) not in (int, float) or not least <= value <= most:
        raise ValueError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
    return value


def one_of(name: str, value: str, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"unknown {name} {value!r}. {suggestion(str(value), known)}")
    return value
