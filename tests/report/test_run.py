"""The pages of a real run on generated faces."""

import csv
from pathlib import Path

from faceflow import evaluate


def test_names_and_faces_are_in_the_pictures_alone(small_set, client, tmp_path):
    results = evaluate({"manifest": small_set, "perturbation": {"points": 5}}, tmp_path, client)
    folder = Path(results.url)
    with Path(small_set).open(newline="") as file:
        rows = list(csv.DictReader(file))
    images = {Path(row["image"]).name for row in rows}
    shared = [folder / "report.html", *folder.glob("tables/*"), *folder.glob("figures/*.svg")]
    text = "".join(path.read_text("utf-8") for path in shared)
    assert [name for name in {*images, *(row["subject"] for row in rows), str(small_set)} if name in text] == []
    assert text.count("data:image") == text.count("data:image/svg+xml,")  # the plots, in which a picture would show too
    assert "Synthetic faces." in (folder / "figures/cmc.svg").read_text("utf-8")
    cases = (folder / "cases.html").read_text("utf-8")
    assert any(name in cases for name in images)
    assert "data:image/jpeg" in cases
    assert "Synthetic data" in results._repr_html_()


def test_a_second_run_draws_nothing(small_set, client, tmp_path):
    experiment = {"manifest": small_set, "eyes": "marked", "perturbation": {"points": 5}}
    _, again = (evaluate(experiment, tmp_path, client) for _ in range(2))
    assert {stage["name"]: stage["computed"] for stage in again.summary["stages"]}["report"] == 0
    assert "Nothing changed over 2 runs" in Path(again.url, "report.html").read_text("utf-8")
