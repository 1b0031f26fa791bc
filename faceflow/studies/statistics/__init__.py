"""The statistics of a search, with the first paper's analyses, from its stored results."""

from faceflow.studies.statistics.description import across_splits, describe

__all__ = ["across_splits", "describe"]
