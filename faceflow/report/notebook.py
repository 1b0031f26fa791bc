"""A run's results in a notebook cell."""

from faceflow.report.build import page_of
from faceflow.report.markup import render
from faceflow.report.parts import Summary


def results_html(summary: Summary) -> str:
    """The notices, the finding and the leading table of the run's report, as a fragment in the notebook's colours."""
    page = page_of(summary)
    return render("notebook.html", page=page, tables=page.tables[:1])
