"""Error rates, ranks, intervals and paired tests: arrays in, numbers out."""
