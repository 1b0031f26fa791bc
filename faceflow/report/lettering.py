"""The room that text takes in a figure, in points. Text that is too long wraps, and is never cut short."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from PIL import ImageFont

from faceflow.report import text_width
from faceflow.report.wording import printable

SIZE, LINE = 8, 10
_EM = 2048
_FOREIGN = 1.25  # ems: the most that another font takes for a letter that this one lacks


@cache
def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's own, found without the slow import."""
    package = Path(getattr(find_spec("matplotlib"), "origin", "")).parent
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", _EM, layout_engine=ImageFont.Layout.BASIC)


@cache
def _is_lacking(letter: str) -> bool:
    return not letter.isascii() and _font().getbbox(letter) == _font().getbbox("\uffff")


@cache
def _advance(letter: str) -> float:
    return _FOREIGN if _is_lacking(letter) else _font().getlength(letter) / _EM


def width(text: str, size: float = SIZE) -> float:
    return size * sum(map(_advance, text))


def wrapped(text: str, room: float, size: float = SIZE) -> list[str]:
    lines = text_width.wrapped(printable(text), room / size, lambda line: width(line, 1))
    return [line.strip() for line in lines if line.strip()]


def runs(text: str) -> list[tuple[str, bool]]:
    """The text in stretches, each with whether the font lacks its letters, as it does Chinese ones."""
    return [("".join(letters), lacking) for lacking, letters in groupby(printable(text), _is_lacking)]


def told_apart(names: Sequence[str]) -> list[str]:
    """Names that differ only in spaces or in unseen characters show these."""
    looks = {name: " ".join("".join(filter(str.isprintable, printable(name))).split()) for name in names}
    counts = Counter(looks.values())
    return [name if counts[looks[name]] == 1 else repr(name)[1:-1].replace(" ", "\N{OPEN BOX}") for name in names]
