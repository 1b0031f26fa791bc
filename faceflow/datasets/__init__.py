"""Manifests, protocols, landmark files, other tools' files and generated faces."""
