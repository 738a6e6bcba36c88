"""Built-in point and annotation formats."""
