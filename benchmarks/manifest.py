"""Reading a manifest of a million rows, and decoding a photograph."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.running import timed
from faceflow.faces.decoding import decode

ROWS = 1_000_000
READERS = {
    "faceflow": "from faceflow.datasets.manifest import read_manifest as read",
    "pandas": "from functools import partial; import pandas; read = partial(pandas.read_csv, dtype=str)",
}
TIMED = """
import sys, time
start = time.perf_counter()
read(sys.argv[1])
print(time.perf_counter() - start)
time.sleep(0.5)  # so that its peak memory is seen
"""


def _read(reader: str, path: Path) -> list[float]:
    """Seconds and peak megabytes, in a process of its own."""
    result = timed(sys.executable, "-c", READERS[reader] + TIMED, path)
    return [float(result.output), result.client_mb]


def _milliseconds(step, repeats: int = 50) -> float:
    start = time.process_time()
    for _ in range(repeats):
        step()
    return (time.process_time() - start) / repeats * 1000


def measure(data: Path | None, scratch: Path) -> list[dict]:
    random = np.random.default_rng(0)
    path = scratch / "million.csv"
    with path.open("w") as file:
        file.write("image,subject,role,eye1_x,eye1_y,eye2_x,eye2_y,date,site\n")
        for row, eyes in enumerate(random.uniform(20, 400, (ROWS, 4)).round(2)):
            cells = ",".join(map(str, eyes.tolist()))
            file.write(f"images/{row:07}.jpg,s{row:07},gallery,{cells},2024-01-{row % 28 + 1:02},north\n")
    ours, plain = _read("faceflow", path), _read("pandas", path)
    photograph = cv2.resize(random.integers(0, 256, (240, 180, 3), dtype=np.uint8), (1440, 1920))
    jpeg = cv2.imencode(".jpg", photograph)[1]
    content = jpeg.tobytes()
    work, peer = "Read and check a manifest of 1,000,000 rows", "pandas.read_csv as text, unchecked"
    figures = [
        (work, "s", ours[0], peer, plain[0], "seconds"),
        (work, "MB", ours[1], peer, plain[1], "a few hundred MB"),
        (
            "Decode a JPEG of 2.8 megapixels to grey",
            "ms",
            _milliseconds(lambda: decode(content)),
            "cv2.imdecode",
            _milliseconds(lambda: cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)),
            "as fast",
        ),
    ]
    keys = ("work", "unit", "faceflow", "peer", "peer_value", "target")
    return [dict(zip(keys, figure, strict=True)) for figure in figures]
