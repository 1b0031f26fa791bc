"""Tables in a paper, as the manual has users put them there."""

import re
import shutil
import subprocess
from contextlib import closing

import pypdfium2
import pytest


def pages_of(pdf):
    """The text of each page of a PDF's path or bytes, without white space, which a PDF leaves to guesswork."""
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        return ["".join(page.get_textpage().get_text_range().split()) for page in document]


def check_in_papers(tables, folder):
    """Compile these .tex files into A4 articles of one and of two columns, and return the two PDFs.

    It fails on an error, on a box or float that is too large, and on a table that had to be scaled down.
    """
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    (folder / "tables").mkdir(exist_ok=True)
    body = ""
    for table in tables:
        (folder / "tables" / table.name).write_bytes(table.read_bytes())
        body += rf"See Table~\ref{{tab:{table.stem}}}. \input{{tables/{table.stem}}}" + "\n\n"
    unscaled = r"\def\resizebox#1#2#3{\mbox{#3}}"  # so that a table that is too wide is an overfull box
    papers = []
    for columns in ("twocolumn", "onecolumn"):  # the first settles labels and column widths for the narrower page
        opening = rf"\documentclass[a4paper,{columns}]{{article}}\usepackage{{booktabs,graphicx,longtable}}{unscaled}"
        unchanged = r"\makeatletter\typeout{Ends in \if@twocolumn two\else one\fi column}"
        (folder / "paper.tex").write_text(rf"{opening}\begin{{document}}{body}{unchanged}\end{{document}}", "utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace").stdout
        assert re.findall(r"^(?:!|Overfull|LaTeX Warning: Float too large).*", log, re.M) == [], log[-1500:]
        assert f"Ends in {columns}" in log
        papers.append((folder / "paper.pdf").replace(folder / f"{columns}.pdf"))
    assert "undefined" not in log
    return papers
