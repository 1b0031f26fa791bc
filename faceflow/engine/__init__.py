"""Cluster, blocks, fingerprints and the zarr store. Knows nothing of faces."""
