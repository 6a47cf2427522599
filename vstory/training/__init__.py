"""Training: one loop for every narrator."""
