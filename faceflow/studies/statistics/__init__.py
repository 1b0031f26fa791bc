"""The statistics of a run, from its stored results."""

from faceflow.studies.statistics.description import across_splits, check_settings, describe

__all__ = ["across_splits", "check_settings", "describe"]
