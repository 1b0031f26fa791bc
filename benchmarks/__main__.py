"""Measure the figures in docs/validation.md: `python -m benchmarks [TOPIC ...] [--data FOLDER]`.

Keep the machine idle. All topics take over an hour. The faces are MUCT's where --data or FACEFLOW_TEST_DATA names a
folder with muct/, and otherwise generated. FACEFLOW_TEST_MODELS names a folder with dlib_resnet.onnx and YuNet's file.
FACEFLOW_TEST_BOB and FACEFLOW_TEST_MENPOFIT name those peers' own Pythons, and FACEFLOW_TEST_CORRUPTIONS one with
imagecorruptions-imaug and onnxruntime. `service` and `pool` need minio on PATH.
"""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

TOPICS = (
    "kernel",
    "matching",
    "latency",
    "gallery",
    "scale",
    "plain_search",
    "millions",
    "templates",
    "robustness",
    "hardening",
    "hardened_enrolment",
    "strangers",
    "adaptive",
    "recognizers",
    "eyes",
    "aam",
    "components",
    "metrics",
    "coverage",
    "thresholds",
    "manifest",
    "identifier",
    "service",
    "pool",
)


def shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)}; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("FACEFLOW_TEST_DATA"), help="holds muct/")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"unknown topic {', '.join(unknown)}")
    print("| Work | Unit | faceflow | Peer | Its figure | Target |\n|---|---|---|---|---|---|")
    for topic in arguments.topics or TOPICS:
        with tempfile.TemporaryDirectory(prefix="faceflow-benchmark-") as scratch:
            data = arguments.data and arguments.data.resolve()
            for figure in import_module(f"benchmarks.{topic}").measure(data, Path(scratch)):
                cells = (shown(figure[key]) for key in ("work", "unit", "faceflow", "peer", "peer_value", "target"))
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
