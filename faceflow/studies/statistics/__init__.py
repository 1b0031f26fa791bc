"""The statistics of a run, from its stored results."""
