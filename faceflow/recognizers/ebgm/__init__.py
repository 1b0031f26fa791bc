"""Elastic bunch graph matching, after the CSU Face Identification Evaluation System."""

from faceflow.recognizers.ebgm.recognizer import EBGM

__all__ = ["EBGM"]
