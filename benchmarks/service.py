"""The whole command, cold, with its output on MinIO against local disk. The images are on local disk in both."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from faceflow.datasets.synthetic import generate
from tests.service.s3 import S3Server

REPEATS = 2


def _seconds(manifest: Path, out: str, settings: dict[str, str]) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "faceflow", "run", str(manifest), "--out", out]
    subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    return time.perf_counter() - started


def measure(data: Path | None, scratch: Path) -> list[dict]:
    if not shutil.which("minio"):
        return []
    folder = scratch / "service"
    manifest = data / "muct" / "marked.csv" if data else generate(folder / "faces", subjects=276, sittings=3, train=76)
    server = S3Server(folder / "minio")
    server.start()
    try:
        on_disk, on_s3 = [], []
        for repeat in range(REPEATS):  # in turns, so that both meet the same load
            on_disk.append(_seconds(manifest, str(folder / f"out-{repeat}"), server.settings))
            on_s3.append(_seconds(manifest, f"{server.bucket()}/out", server.settings))
    finally:
        server.kill()
    return [
        {
            "work": f"The default experiment on {'MUCT' if data else 'generated faces'}, cold, output on MinIO",
            "unit": "s",
            "faceflow": min(on_s3),
            "peer": "local disk",
            "peer_value": min(on_disk),
            "target": "at most 15 % slower",
        }
    ]
