"""What is made from a run: `warp`, `points` and `export`."""
