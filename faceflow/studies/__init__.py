"""Each study as a short list of stages."""
