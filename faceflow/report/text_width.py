"""The room that text takes, without a font at hand: in ems of LaTeX's 10-point type, and a little too much."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

BOLD = 1.16  # times as wide
_WIDTHS = {
    character: width
    for width, characters in {
        0.28: "il.,:;!'[]|",
        0.34: "fj- \N{NO-BREAK SPACE}",
        0.4: "rstI()",
        0.45: "cez",
        0.5: '0123456789ago/*"\N{EN DASH}\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}',
        0.56: "bdhknpquvxyJS",
        0.69: "EFLPZ",
        0.79: "wABCDGHKNOQRTUVXY+=<>&_\N{MINUS SIGN}",
        0.84: "m%#",
    }.items()
    for character in characters
}
_WIDEST = 1.03


@lru_cache(4096)
def ems(text: str) -> float:
    letters = unicodedata.normalize("NFD", text)
    return sum(_WIDTHS.get(letter, _WIDEST) for letter in letters if not unicodedata.combining(letter))


def widest_word(text: str) -> float:
    return max(map(ems, text.split(" ")))


def wrapped(text: str, room: float, width: Callable[[str], float] = ems) -> list[str]:
    """Lines whose `width` is at most `room`. A word that is wider breaks after its punctuation, or else anywhere."""
    if width(text) <= room:
        return [text]
    lines = [""]
    for word in text.split(" "):
        parts = [word] if width(word) <= room else re.split(r"(?<=[-_/,=])", word)
        pieces = [piece for part in parts for piece in ([part] if width(part) <= room else part)]
        for piece in (f" {pieces[0]}", *pieces[1:]):
            if width(longer := (lines[-1] + piece).lstrip(" ")) <= room:
                lines[-1] = longer
            else:
                lines.append(piece.lstrip(" "))
    return lines
