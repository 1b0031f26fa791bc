"""A table as CSV and as LaTeX."""

from faceflow.report import wording
from faceflow.report.tables import Estimate, Shown, Table

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*-"}  # an argument of \\, or a ligature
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
        "\N{EN DASH}": "--",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{RIGHTWARDS ARROW}": r"$\rightarrow$",
        "\N{PRIME}": "$'$",
    }
)


def csv(table: Table) -> bytes:
    """Rates stay fractions, and an interval takes two columns of its own."""
    import pandas as pd

    from faceflow.datasets.tables import spreadsheet_csv

    headers: list[str] = []
    columns: list[list[str | float | None]] = []
    for index, column in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        headers.append(column.header)
        columns.append([cell.value if isinstance(cell, Estimate) else cell for cell in cells])
        intervals = [cell.interval if isinstance(cell, Estimate) else None for cell in cells]
        if any(intervals):
            headers += [f"{column.header} low", f"{column.header} high"]
            columns += [[interval[end] if interval else None for interval in intervals] for end in (0, 1)]
    return spreadsheet_csv(pd.DataFrame(list(zip(*columns, strict=True)), columns=headers, dtype=object))


def latex(table: Table, remark: str = "") -> bytes:
    """A `table` float that needs the booktabs package. `remark` ends its caption."""
    headers = [column.header + (f" ({column.unit})" if column.unit else "") for column in table.columns]
    caption = " ".join(filter(None, [f"{table.title}.", table.caption, remark]))
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escaped(caption)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{''.join('l' if column.kind == 'text' else 'r' for column in table.columns)}}}",
        r"\toprule",
        " & ".join(map(_escaped, headers)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in table.shown()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "".join(line + "\n" for line in lines).encode()


def _escaped(text: str) -> str:
    return wording.printable(text).translate(_LATEX)


def _cell(cell: Shown) -> str:
    text = rf"\textbf{{{_escaped(cell.text)}}}" if cell.strong else _escaped(cell.text)
    return rf"{text} {{\scriptsize {_escaped(cell.interval)}}}" if cell.interval else text
