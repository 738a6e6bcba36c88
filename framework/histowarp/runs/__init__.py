"""A run's record, its format on disk, and the images that it was made from."""
