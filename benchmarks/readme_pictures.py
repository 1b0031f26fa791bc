"""Make docs/pictures/ from the demo: `faceflow demo && python -m benchmarks.readme_pictures faceflow-demo`.

The card is a screenshot of the report, so it needs Chromium.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from faceflow.cli.demo import FACES
from faceflow.faces.captures import Capture, Scene
from faceflow.report import build
from faceflow.studies.results import Results, history, open_results
from tests.browser import chromium_page

PICTURES = Path(__file__).parents[1] / "docs/pictures"
DAMAGE = {
    "Clean": {},
    "Side light": {"sidelight": 4},
    "Blur": {"blur": 0.12},
    "Low resolution": {"resolution": 5},
    "Noise": {"noise": 32},
    "Compression": {"jpeg": 4},
    "Mask": {"cover": "mask"},
}


def disturbances(folder: Path) -> None:
    probe = pd.read_csv(folder / "faces.csv").query("role == 'probe'").iloc[0]
    eyes = probe[["eye1_x", "eye1_y", "eye2_x", "eye2_y"]].to_numpy(float).reshape(2, 2)
    scene = Scene.of(np.asarray(Image.open(folder / probe.image)), eyes)
    strip = Figure(figsize=(8.8, 1.9), layout="constrained")
    for axes, (title, levels) in zip(strip.subplots(1, len(DAMAGE)), DAMAGE.items(), strict=True):
        axes.imshow(Capture(tuple(levels.items())).apply(scene).image)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    strip.savefig(PICTURES / "disturbances.jpg", dpi=130, pil_kwargs={"quality": 88})


def card(hardening: Results) -> None:
    with chromium_page(viewport={"width": 760, "height": 900}) as page:
        page.goto(Path(hardening.url, "report.html").as_uri())
        page.locator(".card table").screenshot(path=PICTURES / "card.png")


def gain(hardening: Results) -> None:
    curves = next(figure for figure in build.figures(hardening.summary) if figure.name == "curves")
    (PICTURES / "hardening.png").write_bytes(build.draw(replace(curves, columns=4, png=True))["png"])


def main(store: Path) -> None:
    *_, run = (run["run"] for run in history(store) if run["study"] == "robustness")
    hardening = open_results(store / "runs" / run)
    PICTURES.mkdir(exist_ok=True)
    disturbances(store / FACES)
    card(hardening)
    gain(hardening)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
