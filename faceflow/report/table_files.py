"""A table as CSV and as LaTeX."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.report import wording
from faceflow.report.paper_layout import COLUMN, LEADING, LINE, PaperLayout, SetColumn, laid_out
from faceflow.report.tables import Bracketed, Link, Shown, Table
from faceflow.report.text_width import ems

_TALLEST_FLOAT = 500  # in points, of the 550 that an article has on letter paper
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
        "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
        "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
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
    """A float, across both columns if it is wider than one, or past a page a longtable. `remark` ends its caption."""
    layout, title = laid_out(table), wording.joined(f"{table.title}.", remark)
    caption = rf"\caption{{{_prose(title)}}}\label{{tab:{table.name}}}"
    notes = (
        [rf"{{\fontsize{{8}}{{9.6}}\selectfont\raggedright\noindent {_prose(table.caption)}\par}}"]
        if table.caption
        else []
    )
    area = 190 * ems(title) + 90 * ems(table.caption)  # in square points, with a caption of 12 points and notes of 8
    words = area / (COLUMN if layout.width <= COLUMN else LINE) + 50
    body = _float if layout.height + words <= _TALLEST_FLOAT else _longtables
    lines = [r"% Needs \usepackage{booktabs,graphicx,longtable}", *body(layout, caption, notes)]
    return "".join(f"{line}\n" for line in lines).encode()


def _float(layout: PaperLayout, caption: str, notes: Sequence[str]) -> Iterator[str]:
    kind = "table" if layout.width <= COLUMN else "table*"
    yield from (rf"\begin{{{kind}}}", r"\centering", caption, r"\smallskip", *_settings(layout))
    for part in layout.parts:
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{% for a narrower page or a wider font"
        yield from (rf"\begin{{tabular}}{{{_alignment(part)}}}", *_head(part), *_rows(layout, part))
        yield from (r"\bottomrule", r"\end{tabular}}\par\medskip")
    yield from (*notes, rf"\end{{{kind}}}")


def _longtables(layout: PaperLayout, caption: str, notes: Sequence[str]) -> Iterator[str]:
    yield r"\clearpage % a longtable overruns a page that has floats, and cannot stand in two columns"
    yield r"\csname if@twocolumn\endcsname\onecolumn\let\faceflowresume\twocolumn\else\let\faceflowresume\relax\fi"
    yield from (r"\begingroup", *_settings(layout))
    continued = r"\caption[]{Continued.} \\"
    for at, part in enumerate(layout.parts):
        if at:
            yield r"\addtocounter{table}{-1}"
        yield from (rf"\begin{{longtable}}{{{_alignment(part)}}}", continued if at else rf"{caption} \\")
        yield from (*_head(part), r"\endfirsthead", continued, *_head(part), r"\endhead", r"\bottomrule", r"\endfoot")
        yield from (*_rows(layout, part, kept=r"\\*"), r"\end{longtable}")
    yield from (*notes, r"\endgroup", r"\faceflowresume")


def _settings(layout: PaperLayout) -> Iterator[str]:
    size, small = layout.style.size, layout.style.small
    yield rf"\fontsize{{{size}}}{{{size * LEADING:.1f}}}\selectfont\setlength{{\tabcolsep}}{{{layout.style.padding}pt}}"
    yield rf"\def\fine{{\fontsize{{{small}}}{{{size * LEADING:.1f}}}\selectfont}}"
    yield r"\def\stack#1#2#3{\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}"


def _alignment(part: Sequence[SetColumn]) -> str:
    return "".join("l" if column.is_text else "r" for column in part)


def _head(part: Sequence[SetColumn]) -> list[str]:
    cells = (_stacked([*map(_escaped, column.heading)], "b", _alignment([column])) for column in part)
    return [r"\toprule", " & ".join(cells) + r" \\", r"\midrule"]


def _rows(layout: PaperLayout, part: Sequence[SetColumn], kept: str = r"\\") -> Iterator[str]:
    """`kept` ends a row that a page must not end with."""
    for at, block in enumerate(layout.blocks):
        if block.band:
            band = _stacked([rf"\textbf{{{_escaped(line)}}}" for line in block.band], "t", "l")
            yield r"\addlinespace" * bool(at) + rf"\multicolumn{{{len(part)}}}{{l}}{{{band}}} {kept}"
        for row in block.rows:
            cells = (_stacked([*map(_line, column.cells[row])], "t", _alignment([column])) for column in part)
            yield " & ".join(cells) + (r" \\" if row == block.rows[-1] else f" {kept}")


def _stacked(lines: Sequence[str], anchor: str, alignment: str) -> str:
    return rf"\stack {anchor}{alignment}{{" + r" \\ ".join(lines) + "}" if len(lines) > 1 else lines[0]


def _line(line: Shown) -> str:
    text = rf"\textbf{{{_escaped(line.text)}}}" if line.strong else _escaped(line.text)
    small = wording.joined(line.interval.translate(_LATEX), line.note and rf"\textit{{{_escaped(line.note)}}}")
    return wording.joined(text, small and rf"{{\fine {small}}}")


def _prose(text: str) -> str:
    """A long word may break after every 16 characters."""
    pieces = re.sub(r"(\S{16})(?=\S{4})", "\\1\n", wording.printable(text)).split("\n")
    return r"\allowbreak{}".join(map(_escaped, pieces))


def _escaped(text: str) -> str:
    """An empty group keeps hyphens from joining, and a line's first character from becoming an argument."""
    return re.sub(r"(?<=-)(?=-)|^(?=\s*[\[*(])", "{}", text.translate(_LATEX))
