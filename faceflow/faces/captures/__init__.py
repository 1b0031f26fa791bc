"""Poor captures, simulated on a photograph in physical units: see docs/robustness.md."""

from faceflow.faces.captures.capture import Capture
from faceflow.faces.captures.scene import Scene

__all__ = ["Capture", "Scene"]
