"""What is made from a run: `warp`, `merge`, `points` and `export`."""
