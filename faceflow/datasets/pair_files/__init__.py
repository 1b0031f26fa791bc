"""The formats of pair lists. `faceflow.datasets.pairs` tells them apart."""
