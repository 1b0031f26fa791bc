"""The statistics and report of another system's score file."""
