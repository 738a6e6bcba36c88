"""Built-in plane finders."""
