"""How numbers and lists are spelled, in sentences and in tables."""

import re
from collections.abc import Iterable, Sequence

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
SIGNIFICANCE = 0.05
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_TYPED = str.maketrans(f"\N{NO-BREAK SPACE}{MINUS}{MISSING}", " --")


def printable(text: str) -> str:
    """One line, without the control characters that neither XML nor LaTeX can hold."""
    return _UNPRINTABLE.sub(" ", text)


def typed(text: str) -> str:
    """For a terminal or a log, whose encoding may have no minus sign."""
    return text.translate(_TYPED)


def percentage(rate: float, figures: int = 2) -> str:
    """A fraction in percent, to one decimal. Small ones keep some `figures`, and only exact ones read 0 or 100."""
    gap, figures = (abs(1 - rate), 1) if rate > 0.5 else (abs(rate), figures)
    digits = next((digits for digits in range(1, 7) if gap == 0 or gap >= 0.9999 * 10 ** (figures - 3 - digits)), 6)
    return f"{100 * rate:.{digits}f}".replace("-", MINUS)


def percent(rate: float | None) -> str:
    return MISSING if rate is None else f"{percentage(rate)}\N{NO-BREAK SPACE}%"


def signed_points(difference: float) -> str:
    """A difference of two rates in percentage points, with its sign."""
    return ("+" if difference > 0 else "") + percentage(difference or 0.0, 1)


def number(value: float, digits: int | None = None) -> str:
    """With `digits` decimals, or else to four significant figures."""
    if digits is None and abs(value) < 1000:
        return f"{value:.4g}".replace("-", MINUS)
    return f"{value:,.{digits or 0}f}".replace("-", MINUS)


def level(value: float) -> str:
    """A level that was found by measuring, to two significant figures."""
    return number(float(f"{value:.2g}") + 0.0 if abs(value) < 100 else round(value))


def p_number(p: float) -> str:
    """Never rounded across the level of significance."""
    if p < 0.001:
        return "<\N{NO-BREAK SPACE}0.001"
    return "0.049" if 0.049 < p < SIGNIFICANCE else f"{p:.3f}"


def p_value(p: float) -> str:
    """For a sentence: "p = 0.031" or "p < 0.001"."""
    return ("p " + ("" if p < 0.001 else "= ") + p_number(p)).replace(" ", "\N{NO-BREAK SPACE}")


def percent_interval(interval: Sequence[float] | None) -> str:
    return f"{percentage(interval[0])} to {percent(interval[1])}" if interval else MISSING


def percent_with_interval(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) + (f" ({percent_interval(interval)})" if interval else "")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """As "a, b and c"."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def joined(*sentences: str | None) -> str:
    """As one paragraph, without the empty ones."""
    return " ".join(filter(None, sentences))


def duration(seconds: float) -> str:
    if seconds < 90:
        return counted(max(1, round(seconds)), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
