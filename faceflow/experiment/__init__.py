"""The settings of an experiment, and the file that holds them."""
