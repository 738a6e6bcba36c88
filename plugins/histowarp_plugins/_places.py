"""Where the built-in formats keep a `Place`."""

PLACE_TAG = 65312
"""A TIFF tag from the range that is free for private use."""
PLACE_KEY = "histowarp"
"""A PNG's text chunk, or a Zarr group's attribute."""
