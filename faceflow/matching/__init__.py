"""The perturbation grid, its search and the committees over it."""
