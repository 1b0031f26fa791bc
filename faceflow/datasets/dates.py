"""A column of dates, in the spellings that people and spreadsheets use."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
from dateutil import parser

from faceflow.arrays import Array
from faceflow.datasets.coordinates import MISSING
from faceflow.datasets.problems import Problems

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_UNIT = "datetime64[us]"
_NEVER = np.datetime64("NaT", "us")
_ISO = re.compile(r"\d{4}(-\d\d(-\d\d([T ][\d:.+\-Z]+)?)?)?|(18|19|20)\d{6}(T[\d:.+\-Z]+)?")
_THREE_NUMBERS = re.compile(r"(\d{1,4}) ?([-/.:\u5e74]) ?(\d\d?) ?[-/.:\u6708] ?(\d{1,4})[.\u65e5]?(?:,?[T ]+(.+))?")
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")
_UNIX = re.compile(r"\d{9,10}(\.\d+)?|\d{12,13}")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


def parse_dates(cells: Array, rows: Array, order: str | None, problems: Problems) -> Array:
    """(n,) datetime64, NaT where a cell is empty. Times with a zone are turned to UTC.

    Whether 01/02/2024 is in January or February follows from `order`, or else from the column's other dates.
    """
    fault = f"not a {order} date" if order else "not a date, or not in the order of the others"
    order = order and ORDERS.get(order, order)
    codes, distinct = pd.factorize(cells)
    texts: list[str] = distinct.tolist()
    dates = _from_iso([text if _ISO.fullmatch(text) else "" for text in texts])
    given = np.array([text.lower() not in MISSING for text in texts], dtype=bool)

    numbered = {}
    for index in np.flatnonzero(given & np.isnat(dates)).tolist():
        if match := _THREE_NUMBERS.fullmatch(texts[index]):
            numbered[index] = match
        else:
            dates[index] = _from_other(texts[index], order)
    if numbered:
        at = np.array(list(numbered))
        readings = _readings(list(numbered.values()), order)
        dates[at] = readings[0]
        differs = np.any([reading.view(np.int64) != readings[0].view(np.int64) for reading in readings], axis=0)
        doubtful = np.isin(codes, at[differs])
        remedy = 'Write dates as 2024-01-31, or set date_order = "day-first" or "month-first" in the experiment file.'
        problems.add(rows[doubtful], "the date is ambiguous: day or month first?", remedy, cells[doubtful])
        given[at[differs]] = False

    unread = (given & np.isnat(dates))[codes]
    problems.add(rows[unread], fault, "Write it as 2024-01-31, or leave the cell empty.", cells[unread])
    return np.asarray(dates[codes])


def _from_iso(texts: list[str]) -> Array:
    stamps = pd.to_datetime(pd.Index(texts, dtype=object), format="ISO8601", utc=True, errors="coerce")
    return np.array(stamps.tz_localize(None), dtype=_UNIT)


def _readings(matches: list[re.Match[str]], order: str | None) -> list[Array]:
    """The dates under each order that reads the most of them."""
    marks = {match[2] for match in matches}
    # Nobody puts the month first with dots, and a short year comes first only with dashes.
    orders = [order] if order else ["dmy"] + ["mdy"] * (marks != {"."}) + ["ymd"] * (marks == {"-"})
    clocks = {text: _clock(text) for text in {match[5] for match in matches}}
    readings = [_from_iso([_in_order(match, each) + clocks[match[5]] for match in matches]) for each in orders]
    unread = [np.isnat(reading).sum() for reading in readings]
    return [reading for reading, count in zip(readings, unread, strict=True) if count == min(unread)]


def _in_order(match: re.Match[str], order: str) -> str:
    parts = dict(zip("ymd" if len(match[1]) == 4 else order, match.group(1, 3, 4), strict=True))
    year = parts["y"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX does
    return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}" if len(year) == 4 else "?"


def _clock(text: str | None) -> str:
    if text is None:
        return ""
    if re.fullmatch(r"\d\d:\d\d(:\d\d)?", text):
        return f"T{text}"
    try:
        return f"T{parser.parse(text, tzinfos=_zone).timetz().isoformat()}"
    except (ValueError, OverflowError):
        return "?"


def _zone(_name: str | None, offset: int | None) -> int:
    """A zone's name alone, such as EST, is no sure offset, and hours hardly matter to a time lapse."""
    return offset or 0


def _from_other(text: str, order: str | None) -> np.datetime64:
    if _SERIAL.fullmatch(text):  # a spreadsheet's date that lost its format
        return _SPREADSHEET_EPOCH + np.timedelta64(round(float(text.replace(",", ".")) * 86400), "s")
    if _UNIX.fullmatch(text):
        return (
            np.datetime64(int(text), "ms")
            if text.isdigit() and len(text) > 10
            else np.datetime64(int(float(text)), "s")
        )
    if len(text) > 60 or not re.search(r"[A-Za-z]{3}|^\d\d?[/.-]\d{4}$|^\d{4}[/.]\d\d?$", text):
        return _NEVER
    try:  # with a month's name; two defaults show whether the year and the month were given
        one, other = (
            parser.parse(text, default=datetime(year, month, 1), tzinfos=_zone, dayfirst=True, yearfirst=order == "ymd")
            for year, month in ((2000, 1), (2004, 3))
        )
    except (ValueError, OverflowError):
        return _NEVER
    return np.datetime64(round(one.timestamp()), "s") if one == other else _NEVER
