"""The ways to write one name: in other letter case or Unicode forms, or with marks that look alike."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import product
from math import prod

_ALIKE = ("'\u2019\u2018\u02bc`\xb4", "-\u2010\u2011\u2013", " \xa0\u202f")
_PLAIN = str.maketrans(
    {mark: marks[0] for marks in _ALIKE for mark in marks} | dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
)
_MOST_GUESSES = 2**16


def as_it_looks(name: str) -> str:
    return unicodedata.normalize("NFKC", name.translate(_PLAIN)).strip()


def folded(name: str) -> str:
    """The same for every spelling of a name."""
    return as_it_looks(name).casefold()


def guesses(name: str) -> Iterator[str]:
    """Spellings to try where only a hash was kept. Case varies by letter or, if that gives too many, by word."""
    plain = as_it_looks(name)
    yield from (name, plain, plain.lower(), plain.upper(), plain.title())
    for pieces in (list(plain), re.findall(r"[^\W_]+|.", plain)):
        choices = [_ways(piece) for piece in pieces]
        if prod(map(len, choices)) <= _MOST_GUESSES:
            for spelling in map("".join, product(*choices)):
                yield from {spelling, unicodedata.normalize("NFD", spelling)}
            return


def _ways(piece: str) -> set[str]:
    alike = (mark for marks in _ALIKE if piece == marks[0] for mark in marks)
    return {piece, piece.lower(), piece.upper(), piece.title(), *alike}
