"""What a reader gets of a whole robustness run, besides its page."""

import base64
import re
from html import unescape
from pathlib import Path

import cv2
import numpy as np
import pytest
from markdown_it import MarkdownIt

import faceflow
from faceflow.orchestration import artifacts, markdown
from faceflow.report.build import page_of

pytestmark = pytest.mark.blank_plots


@pytest.fixture(scope="module")
def results(small_set, client, tmp_path_factory):
    table = {"axes": {"contrast": [0.5], "cover": ["half"]}, "conditions": {"dim": {"exposure": -3}}, "map": 0}
    settings = {"manifest": str(small_set), "study": "robustness", "recognizers": ["pca", "lda"], "eyes": ["marked"]}
    return faceflow.evaluate(settings | {"robustness": table}, tmp_path_factory.mktemp("out"), client=client)


def test_recognizers_with_one_crop_share_a_sheet_of_one_face_under_every_capture(results):
    html = Path(results.url, "cases.html").read_text("utf-8")
    (sheet,) = [one for one in html.split("<section") if "<h2>Poor captures, as pca and lda get them" in one]
    found = re.findall(r'base64,([^"]+)".*alt="([^"]+)"', sheet)
    assert [label for _, label in found] == ["clean", "0.5", "clean", "half", "clean", "dim"]
    faces = {label: cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), -1) for jpeg, label in found}
    assert {face.shape for face in faces.values()} == {(150, 130)}
    middles = {label: face[30:110, 25:105].astype(float) for label, face in faces.items()}
    assert middles["0.5"].std() / middles["clean"].std() == pytest.approx(0.5, abs=0.05)
    light = {label: (((grey / 255 + 0.055) / 1.055) ** 2.4).mean() for label, grey in middles.items()}  # sRGB
    assert light["dim"] / light["clean"] == pytest.approx(2**-3, abs=0.01)
    assert middles["half"][:, :30].std() < 1 < middles["half"][:, 50:].std()


def test_prefect_gets_the_card_and_no_row_of_an_axis(results):
    assert [row["condition"] for row in artifacts.result_rows(results.summary)] == ["clean", "dim"] * 2
    page = page_of(results.summary)
    html = MarkdownIt("js-default").render(markdown.of_run(page, results.url))
    header, *rows = [re.findall(r"<t[hd] [^>]*>(.*)</t", row) for row in html.split("<tr>")[1:]]
    assert header[1:] == ["pca", "lda"]
    assert len(rows) == 4
    for row, expected in zip(rows, page.card.shown(), strict=True):
        assert all(unescape(text).startswith(cell.text) for text, cell in zip(row, expected, strict=True))
