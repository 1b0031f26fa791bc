"""The sensitivity study: rank 1 as a function of a forced eye error (after Riopka and Boult)."""
