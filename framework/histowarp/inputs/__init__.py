"""Opens users' images, masks and point files."""
