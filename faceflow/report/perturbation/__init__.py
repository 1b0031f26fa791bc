"""The sections of the eye-perturbation page, which also serves score files from other systems."""
