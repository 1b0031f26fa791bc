"""A report as data: a finding, then sections of paragraphs, tables, figures and facts. All text is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from faceflow.report.figures import Figure
from faceflow.report.tables import Table

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Facts:
    """Names with their values, such as settings."""

    title: str
    items: Mapping[str, str]


Part = str | Table | Figure | Facts | None
"""A str is a paragraph. None, a table without rows and a figure without panels are left out."""


@dataclass(frozen=True)
class Section:
    """One that holds nothing is left out."""

    title: str
    blocks: Sequence[Part]

    @property
    def content(self) -> list[str | Table | Figure | Facts]:
        return [
            block
            for block in self.blocks
            if block and (block.rows if isinstance(block, Table) else block.panels if isinstance(block, Figure) else 1)
        ]


@dataclass(frozen=True)
class Page:
    """`finding` is a few paragraphs in plain words, of which the first is set large. `notices` stand above it."""

    title: str
    finding: Sequence[str]
    sections: Sequence[Section]
    subtitle: str = ""
    notices: Sequence[str] = ()
    stamp: str = ""  # goes into every figure and LaTeX table, which travel without the notices

    @property
    def figures(self) -> list[Figure]:
        blocks = [block for section in self.sections for block in section.content]
        return [replace(block, stamp=self.stamp) for block in blocks if isinstance(block, Figure)]

    @property
    def tables(self) -> list[Table]:
        return [block for section in self.sections for block in section.content if isinstance(block, Table)]
