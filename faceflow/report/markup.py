"""Pages as self-contained HTML. Jinja escapes every text; only matplotlib's SVG goes in as it is."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from faceflow.report.parts import Page, Summary

Drawn = Mapping[str, Mapping[str, bytes]]
"""The files of each figure: by its name, then by extension."""
_MEDIA_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "csv": "text/csv", "tex": "application/x-tex"}
_PLAIN = ' !"$()*+,/:;=@[\\]^{|}'


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("faceflow.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["kind"] = lambda part: type(part).__name__
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def report_html(page: Page, files: Mapping[str, bytes], has_pictures: bool = False, in_store: bool = False) -> bytes:
    """`files` holds the figures and tables by path. The page carries them, so that it can be passed on alone."""
    numbers = {("Figure", figure.name): number for number, figure in enumerate(page.figures, 1)}
    numbers |= {("Table", table.name): number for number, table in enumerate(page.tables, 1)}
    html = render(
        "report.html",
        page=page,
        sections=[section for section in page.sections if section.content],
        numbers=numbers,
        drawings={figure.name: _inline(figure.name, files[f"figures/{figure.name}.svg"]) for figure in page.figures},
        address=lambda path: _data_url(path, files[path]),
        has_pictures=has_pictures,
        in_store=in_store,
    )
    return html.encode(errors="replace")


def pictures_html(page: Page, pictures: Sequence[Mapping[str, Any]], summary: Summary) -> bytes:
    about = {"synthetic": summary.get("synthetic"), "has_probes": summary.get("study") != "components"}
    return render("cases.html", page=page, sections=pictures, **about).encode(errors="replace")


def _data_url(path: str, content: bytes) -> Markup:
    """For an attribute in single quotes. Text is escaped no more than it must be, since base64 adds a third."""
    kind = _MEDIA_TYPES[path.rpartition(".")[2]]
    if kind == "application/pdf":
        return Markup(f"data:{kind};base64,{b64encode(content).decode()}")
    return Markup(f"data:{kind},{quote(content, safe=_PLAIN)}")


def _inline(name: str, svg: bytes) -> Markup:
    """The drawing without its file's wrapping, to a hundredth of a point, and with IDs that no other figure has."""
    text = svg.decode()
    text = text[text.index('<g id="figure_1">') : text.rindex("</svg>")]

    def renamed(tag: re.Match[str]) -> str:
        attributes = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", tag[0])
        attributes = re.sub(r' (?:d|x|y)="[^"]*"', lambda place: re.sub(r"(\.\d\d)\d+", r"\1", place[0]), attributes)
        return attributes.replace("'DejaVu Sans', ", "")

    return Markup(re.sub(r"\s*\n\s*", " ", re.sub(r"<[^>]*>", renamed, text)))
