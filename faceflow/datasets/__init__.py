"""Manifests, protocols, landmark files, other tools' files and generated faces."""

GENERATED = "synthetic-"
"""How the names of generated subjects start, by which they are known in any manifest."""
