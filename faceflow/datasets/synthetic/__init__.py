"""Seeded, drawn faces of nobody, with exact eyes and landmarks: for the demo, tests and benchmarks."""

from faceflow.datasets.synthetic.camera import Photograph
from faceflow.datasets.synthetic.collection import files, generate, photographs

__all__ = ["Photograph", "files", "generate", "photographs"]
