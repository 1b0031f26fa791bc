"""One run against another, on the probes that both have."""
