"""A components run written by hand, whose stimuli say which image and case they are, and tools to take part in it."""

import base64
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import xarray as xr

from faceflow.engine.fingerprints import subject_tag
from faceflow.engine.publishing import publish
from faceflow.engine.store import Store
from faceflow.results.zarr_files import dataset_files

CASES = ("1", "2", "3", "4")
HEIGHT, WIDTH = 42, 28


def write_run(store, run="r1", subjects=40, sittings=3, failed=(), study="components", cases=CASES):
    """Image i is sitting i % sittings of subject i // sittings. The computer errs where the numbers sum to 4 mod 5."""
    image = np.arange(subjects * sittings)
    subject, sitting = np.divmod(image, sittings)
    names = [f"faces/s{who:03d}-{when}.png" for who, when in zip(subject, sitting, strict=True)]
    same = subject[:, None] == subject
    distance = np.where(same ^ ((image[:, None] + image) % 5 == 4), 0.5, 1.5).astype("f4")
    broken = np.isin(image, failed)
    distance[broken] = distance[:, broken] = np.nan
    groups = {
        "lighting": [f"batch{who % 2}-lamp{when}" for who, when in zip(subject, sitting, strict=True)],
        "sex": ["fm"[who // 2 % 2] for who in subject],
        "surname": [f"surname{who}" for who in subject],
    }
    labels = {"case": list(cases), "image": names}
    results = xr.Dataset(
        {
            "distance": (("recognizer", "case", "image", "other"), np.tile(distance, (1, len(cases), 1, 1))),
            "threshold": (("recognizer", "case"), np.ones((1, len(cases)), "f4")),
            "failed": ("image", broken),
            "image_group": (("group", "image"), np.array(list(groups.values()), dtype=object)),
        },
        _text({**labels, "recognizer": ["pca"], "other": names, "group": list(groups)}),
    ).assign_coords(subject=("image", np.array([f"{who:03d}" for who in subject], dtype=object)))
    stimulus = np.random.default_rng(0).integers(0, 256, (len(cases), len(image), HEIGHT, WIDTH), dtype="u1")
    stimulus[:, :, 0, 0], stimulus[:, :, 0, 1] = np.divmod(image, 256)
    stimulus[:, :, 0, 2] = np.arange(len(cases))[:, None]
    stimuli = xr.Dataset({"stimulus": (("case", "image", "y", "x"), stimulus)}, _text(labels))
    files = dataset_files("results", results) | dataset_files("stimuli", stimuli)
    tags = {subject_tag(f"{who:03d}") for who in subject}
    publish(Store(store), {"format": 1, "run": run, "study": study, "synthetic": True}, files, [], tags)
    return str(store)


def _text(labels):
    return {name: np.array(values, dtype=object) for name, values in labels.items()}


def image_number(first_pixels):
    return int(first_pixels[0]) * 256 + int(first_pixels[1])


def pair_in(reply):
    """The left image, the right image and the case that a `show` request returned."""
    left, right = np.frombuffer(base64.b64decode(reply.json()["pixels"]), "u1").reshape(2, -1)
    return image_number(left), image_number(right), CASES[left[2]]


def truth(left, right, sittings=3):
    return "same" if left // sittings == right // sittings else "different"


def faceflow(*arguments):
    command = [sys.executable, "-m", "faceflow", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@contextmanager
def serving(store, *options, port=0):
    """`faceflow human serve` as a process, with its `links` by name and its `port`."""
    command = [sys.executable, "-m", "faceflow", "human", "serve", str(store), "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.links = {}
            for line in server.stdout:
                if line.startswith("Serving on"):
                    break
                if "/p/" in line:
                    name, link = line.strip().rsplit(maxsplit=1)
                    server.links[name] = link
            assert server.links, "the server did not start"
            server.port = int(link.split(":")[2].split("/")[0])
            yield server
        finally:
            server.kill()
