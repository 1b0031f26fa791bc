"""From a run's summary to the files of its report. Only `draw` imports matplotlib."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from faceflow.report import markup, table_files
from faceflow.report.figures import Figure
from faceflow.report.label_errors import label_notice
from faceflow.report.markup import Drawn
from faceflow.report.parts import Page, Summary
from faceflow.report.perturbation.unperturbed import without_idle_committees
from faceflow.report.provenance import framed
from faceflow.report.remedies import with_recommendations
from faceflow.report.trend import comparable
from faceflow.results.pictures import PictureSection


def page_of(summary: Summary, history: Sequence[Summary] = ()) -> Page:
    """`history` holds the store's published summaries, oldest first, with or without this one."""
    study = import_module(f"faceflow.report.studies.{summary.get('study', 'perturbation')}")
    runs = [without_idle_committees(run) for run in (*comparable(summary, history), summary)]
    page = with_recommendations(study.page(runs[-1], runs[:-1]), summary)
    return framed(
        replace(page, notices=[*page.notices, *summary.get("notes", ()), *filter(None, [label_notice(summary)])]),
        summary,
    )


def figures(summary: Summary, history: Sequence[Summary] = ()) -> list[Figure]:
    return page_of(summary, history).figures


def draw(figure: Figure) -> dict[str, bytes]:
    """The figure's files by extension: "svg", "pdf" and, where it asks for one, "png"."""
    from faceflow.report import drawing  # slow to import, and a run draws on its workers

    return drawing.draw(figure)


def pages(
    summary: Summary, history: Sequence[Summary], drawn: Drawn, pictures: Sequence[PictureSection]
) -> dict[str, bytes]:
    """Every file of the report, by its path in the run's folder. `drawn` holds `draw(figure)` by figure name."""
    page = page_of(summary, history)
    pictures_page = markup.pictures_html(page, pictures, summary)
    return files(page, drawn, has_pictures=bool(pictures), in_store=True) | {"cases.html": pictures_page}


def files(
    page: Page, drawn: Drawn | None = None, has_pictures: bool = False, in_store: bool = False
) -> dict[str, bytes]:
    """report.html, figures/ and tables/ of any page. Figures that `drawn` lacks are drawn here."""
    drawn = {figure.name: (drawn or {}).get(figure.name) or draw(figure) for figure in page.figures}
    written: dict[str, bytes] = {}
    for name, drawings in drawn.items():
        written |= {f"figures/{name}.{extension}": content for extension, content in drawings.items()}
    for table in page.tables:
        written[f"tables/{table.name}.csv"] = table_files.csv(table)
        written[f"tables/{table.name}.tex"] = table_files.latex(table, page.stamp)
    return {"report.html": markup.report_html(page, written, has_pictures, in_store)} | written
