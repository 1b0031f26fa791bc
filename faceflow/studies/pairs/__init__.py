"""Verification on a list of pairs, with cross-validated accuracy as LFW reports it."""
