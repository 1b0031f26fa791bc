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


@dataclass(frozen=True)
class Section:
    """A str is a paragraph. None, a table without rows, a figure without panels and an empty section are left out."""

    title: str
    parts: Sequence[Part]

    @property
    def content(self) -> list[str | Table | Figure | Facts]:
        return [
            part
            for part in self.parts
            if part and (part.rows if isinstance(part, Table) else part.panels if isinstance(part, Figure) else 1)
        ]


@dataclass(frozen=True)
class Page:
    """`finding` is a few short paragraphs in plain words. The first is the headline, which is set large and stands
    for the run in the index, in Prefect and in the terminal. `notices` stand above it."""

    title: str
    finding: Sequence[str]
    sections: Sequence[Section]
    subtitle: str = ""
    notices: Sequence[str] = ()
    stamp: str = ""  # goes into every figure and LaTeX table, which travel without the notices
    card: Table | None = None  # stands right below the headline, on the first screen
    chart: Figure | None = None  # the finding in a picture; stands below it

    def __post_init__(self) -> None:
        object.__setattr__(self, "finding", [paragraph for paragraph in self.finding if paragraph])

    @property
    def figures(self) -> list[Figure]:
        parts = [self.chart, *(part for section in self.sections for part in section.content)]
        return [replace(part, stamp=self.stamp) for part in parts if isinstance(part, Figure)]

    @property
    def tables(self) -> list[Table]:
        parts = [self.card, *(part for section in self.sections for part in section.content)]
        return [part for part in parts if isinstance(part, Table)]
