"""A store with a run of each kind, by a recognizer that tells what it was shown; and a reader of the viewer's pages."""

import base64
import re
from functools import cache
from html import unescape
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from faceflow import evaluate
from faceflow.datasets.synthetic import generate
from faceflow.engine.pool import InProcess, Pool
from faceflow.engine.store import Store
from faceflow.viewer.app import build_app
from faceflow.viewer.photos import Album
from tests import blank_plots

TOKEN = "0123456789abcdef"
HOSTILE = '<b id="x">&amp; {{7*7}} #?'
PLUGINS = '''
import zlib
from pathlib import Path

import numpy as np

from faceflow.faces.alignment import Crop
from faceflow.faces.degradation import Degradation
from faceflow.faces.locator import Location, Locator
from faceflow.recognizers.base import Recognizer

FIVE = np.array([(0.36, 0.44), (0.64, 0.44), (0.5, 0.56), (0.4, 0.68), (0.6, 0.68)])


class Pixels(Recognizer):
    """A template is the crop itself. The file `seen` gains the checksum of each."""

    crop = Crop(28, 32, template=((8, 10), (20, 10), (14, 17), (9, 24), (19, 24)), colour=True)
    points = 5

    def embed(self, crops):
        with Path(__file__).with_name("seen").open("a") as seen:
            seen.writelines(f"{zlib.crc32(crop.tobytes())}\\n" for crop in crops)
        return crops.reshape(len(crops), -1).astype(np.float32)


class Grey(Pixels):
    crop = Crop(24, 30, template=((6, 10), (18, 10)), ellipse=(12, 14, 12, 17))


class Late(Pixels):
    def load(self, model):
        self.crop = Crop(20, 22, template=((5, 8), (15, 8)))


class Arrayed(Pixels):
    crop = Crop(np.int64(20), 22, template=np.float32([(5.1, 8), (15.2, 8)]))


class Shaky(Locator):
    """Its points depend on the picture, and it finds no face in a black one."""

    def locate(self, image):
        shake = np.random.default_rng(zlib.crc32(image.tobytes())).normal(size=(5, 2))
        return Location(FIVE * image.shape[::-1] + shake) if image.any() else None


class Fog(Degradation):
    levels = (0.5,)

    def apply(self, image, points, level, random):
        return (1 - level) * image + level * 220
'''
COLOUR, GREY = {"name": "spy:Pixels", "label": "colour"}, {"name": "spy:Grey", "label": "grey"}
COMMON = {"manifest": "faces.csv", "locators": [{"name": "spy:Shaky", "label": "shaky"}], "eyes": ["marked", "shaky"]}
COMMON |= {"recognizers": [COLOUR, GREY], "statistics": {"resamples": 100}}
CAPTURES = {
    "axes": {"resolution": [10]},
    "conditions": {"bad": {"roll": 20, "noise": 10, "points": 0.05, "cover": "mask"}, "foggy": {"fog": 0.5}},
    "disturbances": [{"name": "spy:Fog", "label": "fog"}],
    "located": ["clean", "degraded"],
}
PLAIN = {"recognizers": [GREY], "locators": [], "eyes": ["marked"], "committees": ["single"]}
EXPERIMENTS = {
    "search": {"committees": ["single", "nearest", "vote"], "title": HOSTILE},
    "wider": {"committees": ["single", "nearest", "vote"], "perturbation": {"window": 0.3}},
    "captures": {"study": "robustness", "robustness": CAPTURES, "recognizers": [COLOUR], "eyes": ["shaky"]}
    | {"committees": ["single", "nearest"]},
    "pairs": {"pairs": "pairs.csv", "committees": ["single"], "recognizers": [GREY]},
}


class ViewedLab:
    """12 subjects with two probes each. One probe is black, one has no mate, and one has a hostile name."""

    def __init__(self, folder):
        self.folder, self.store, self._runs = folder, folder / "store", {}
        faces = pd.read_csv(generate(folder, subjects=13, sittings=3, size=(90, 120), train=0), dtype=str)
        faces = faces.assign(site=np.where(faces.index // 3 % 2, "north", HOSTILE), age=20 + faces.index // 3)
        faces = faces.drop(index=[36, 37])
        cv2.imwrite(str(folder / faces.at[1, "image"]), np.zeros((120, 90), np.uint8))
        (folder / faces.at[4, "image"]).rename(folder / f"{HOSTILE}.jpg")
        faces.at[4, "image"] = f"{HOSTILE}.jpg"
        faces.to_csv(folder / "faces.csv", index=False)
        self.faces, names = faces, faces["image"].tolist()
        pairs = [(names[at - at % 3], names[(at + shift) % 36], int(not shift), 1 + at // 18)
                 for at in range(36) if at % 3 for shift in (0, 3)]  # fmt: skip
        pd.DataFrame(pairs, columns=["gallery_image", "probe_image", "same", "fold"]).to_csv(
            folder / "pairs.csv", index=False
        )
        (folder / "spy.py").write_text(PLUGINS)

    def evaluate(self, keys, store):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Pool, "map", InProcess.map)
            patch.setattr(Pool, "threads", InProcess.threads)
            patch.setattr("faceflow.api.head_start", lambda *_: patch.context())
            patch.setattr("faceflow.report.build.draw", blank_plots.draw)
            return evaluate({"folder": str(self.folder)} | COMMON | keys, store)

    def __getitem__(self, name):
        if name not in self._runs:
            self._runs[name] = self.evaluate(EXPERIMENTS[name], self.store)
        return self._runs[name]

    def seen(self):
        return set(map(int, (self.folder / "seen").read_text().split()))


@cache
def shared_lab(base):
    return ViewedLab(base / "viewed")


def viewer(store, *manifests):
    app = build_app(Store(store), Album([*map(str, manifests)]), TOKEN)
    return TestClient(app, base_url=f"http://127.0.0.1:1/{TOKEN}/")


def text_of(markup):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split())


class Shot(NamedTuple):
    caption: str
    pixels: np.ndarray | None  # RGB or grey
    is_crop: bool


class Seen:
    """A page that came with status 200."""

    def __init__(self, client, address, **query):
        reply = client.get(address, params=query or None)
        assert reply.status_code == 200, text_of(reply.text)
        self.client, self.url, self.html, self.text = client, reply.url, reply.text, text_of(reply.text)
        self.links = _links(self.html)

    def follow(self, href):
        return Seen(self.client, self.url.join(href))

    def rows(self, table=0):
        """Each has its cells' text, and its links."""
        bodies = re.findall(r"<tbody>(.*?)</tbody>", self.html, re.S)[table : table + 1]
        rows = re.findall(r"<tr.*?</tr>", "".join(bodies), re.S)
        return [([*map(text_of, re.findall(r"<td.*?</td>", row, re.S))], _links(row)) for row in rows]

    def listed(self):
        """The first cell of each row, through all the pages."""
        more = self.follow(self.links["Next"]).listed() if "Next" in self.links else []
        return [cells[0] for cells, _ in self.rows()] + more

    @property
    def shots(self):
        return [*map(_shot, re.findall(r"<figure.*?</figure>", self.html, re.S))]


def _links(markup):
    return {text_of(text): unescape(href) for href, text in re.findall(r'<a [^>]*?href="(.*?)".*?>(.*?)</a>', markup)}


def _shot(figure):
    if not (image := re.search(r'src="data:image/(\w+);base64,(.*?)"', figure)):
        return Shot(text_of(figure), None, False)
    pixels = cv2.imdecode(np.frombuffer(base64.b64decode(image[2]), np.uint8), cv2.IMREAD_UNCHANGED)
    return Shot(text_of(figure), pixels[..., ::-1] if pixels.ndim == 3 else pixels, image[1] == "png")
