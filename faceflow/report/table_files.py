"""A table as CSV and as LaTeX."""

import re

import pandas as pd

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.report import wording
from faceflow.report.tables import Bracketed, Link, Shown, Table

_ROWS_A_PAGE = 42
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{NO-BREAK SPACE}": "~",
        "\N{MINUS SIGN}": "$-$",
        "\N{EN DASH}": r"\textendash{}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{RIGHTWARDS ARROW}": r"$\rightarrow$",
        "\N{PRIME}": "$'$",
    }
)


def csv(table: Table) -> bytes:
    """Rates stay fractions, and an interval and a note take columns of their own."""
    headers: list[str] = []
    columns: list[list[str | float | None]] = []
    for index, column in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        headers.append(column.header)
        plain = (cell.text if isinstance(cell, Link) else cell for cell in cells)
        columns.append([cell.value if isinstance(cell, Bracketed) else cell for cell in plain])
        intervals = [cell.interval if isinstance(cell, Bracketed) else None for cell in cells]
        if any(intervals):
            headers += [f"{column.header} low", f"{column.header} high"]
            columns += [[interval[end] if interval else None for interval in intervals] for end in (0, 1)]
        notes: list[str | float | None] = [cell.note if isinstance(cell, Bracketed) else "" for cell in cells]
        if any(notes):
            headers.append(f"{column.header} rests on")
            columns.append(notes)
    return spreadsheet_csv(pd.DataFrame(list(zip(*columns, strict=True)), columns=headers, dtype=object))


def latex(table: Table, remark: str = "") -> bytes:
    """A float that shrinks to the line's width or, past a page of rows, a longtable. `remark` ends its caption."""
    headers = [column.header + (f" ({column.unit})" if column.unit else "") for column in table.columns]
    text = wording.joined(f"{table.title}.", table.caption, remark)
    caption = rf"\caption{{{_escaped(text)}}}\label{{tab:{table.name}}}"
    alignment = "".join("l" if column.kind == "text" else "r" for column in table.columns)
    head = [r"\toprule", " & ".join(map(_escaped, headers)) + r" \\", r"\midrule"]
    body = [*(" & ".join(map(_cell, row)) + r" \\" for row in table.shown()), r"\bottomrule"]
    if len(table.rows) > _ROWS_A_PAGE:
        opening = [r"{\scriptsize\setlength{\tabcolsep}{3pt}", rf"\begin{{longtable}}{{{alignment}}}", caption + r" \\"]
        lines = [*opening, *head, r"\endfirsthead", *head, r"\endhead", *body, r"\end{longtable}}"]
    else:
        fitted = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        opening = [r"\begin{table}", r"\centering\small", caption, fitted, rf"\begin{{tabular}}{{{alignment}}}"]
        lines = [*opening, *head, *body, r"\end{tabular}}", r"\end{table}"]
    return "".join(f"{line}\n" for line in [r"% Needs \usepackage{booktabs,graphicx,longtable}", *lines]).encode()


def _escaped(text: str) -> str:
    """An empty group keeps hyphens from joining, and a line's first character from becoming an argument."""
    text = wording.printable(text).translate(_LATEX)
    return re.sub(r"(?<=-)(?=-)|^(?=\s*[\[*(])", "{}", text)


def _cell(cell: Shown) -> str:
    text = rf"\textbf{{{_escaped(cell.text)}}}" if cell.strong else _escaped(cell.text)
    small = wording.joined(cell.interval.translate(_LATEX), cell.note and rf"\textit{{{_escaped(cell.note)}}}")
    return rf"{text} {{\scriptsize {small}}}" if small else text
