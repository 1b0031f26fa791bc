"""The eye-perturbation study (Min, Bowyer and Flynn, 2005)."""
