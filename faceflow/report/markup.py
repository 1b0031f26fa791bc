"""Pages as self-contained HTML. Jinja escapes every text; only matplotlib's SVG goes in as it is."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from faceflow.report.parts import Page

Drawn = Mapping[str, Mapping[str, bytes]]
"""The files of each figure: by its name, then by extension."""


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("faceflow.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["kind"] = lambda part: type(part).__name__
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def report_html(page: Page, drawn: Drawn, has_pictures: bool = False) -> bytes:
    numbers = {("Figure", figure.name): number for number, figure in enumerate(page.figures, 1)}
    numbers |= {("Table", table.name): number for number, table in enumerate(page.tables, 1)}
    drawings = {figure.name: _inline(figure.name, drawn[figure.name]["svg"]) for figure in page.figures}
    sections = [section for section in page.sections if section.content]
    html = render(
        "report.html", page=page, sections=sections, numbers=numbers, drawings=drawings, has_pictures=has_pictures
    )
    return html.encode(errors="replace")


def pictures_html(page: Page, pictures: Sequence[Mapping[str, Any]], synthetic: bool) -> bytes:
    return render("cases.html", page=page, sections=pictures, synthetic=synthetic).encode(errors="replace")


def _inline(name: str, svg: bytes) -> Markup:
    """The drawing without its file's wrapping, and with IDs that no other figure on the page has."""
    text = svg.decode()
    text = text[text.index('<g id="figure_1">') : text.rindex("</svg>")]

    def renamed(tag: re.Match[str]) -> str:
        attributes = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", tag[0])
        return attributes.replace("'DejaVu Sans', ", "")

    return Markup(re.sub(r"\s*\n\s*", " ", re.sub(r"<[^>]*>", renamed, text)))
