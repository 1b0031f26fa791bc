"""The sheets of an .xlsx workbook as rows of text, as the spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from faceflow.errors import InputError

MAX_UNPACKED_BYTES = 2**30
_PADDED = re.compile(r"0+")


def read_sheets(content: bytes, url: str) -> dict[str, Iterator[list[str]]]:
    """The rows of each visible sheet, by the sheet's name, starting at row 1."""
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not needed
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise _unreadable(url, error) from None
    return {sheet.title: _rows(sheet, url) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _rows(sheet: Any, url: str) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    try:
        for row in sheet.iter_rows():
            yield [_shown(cell) for cell in row]
    except Exception as error:
        raise _unreadable(url, error) from None


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, int | float) and value == int(value):
        digits = len(cell.number_format) if _PADDED.fullmatch(cell.number_format or "") else 1
        return f"{int(value):0{digits}d}"  # the number 7 in the format 000 is the subject 007
    return str(value)


def _unreadable(url: str, error: Exception) -> InputError:
    return InputError(f"{url} cannot be read as an .xlsx workbook: {error}. Save it again as .xlsx or CSV.")
