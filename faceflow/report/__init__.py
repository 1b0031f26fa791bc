"""Plots and pages, made from stored results only."""
