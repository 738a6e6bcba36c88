"""Users' files other than images: text, tables, digests and safe output."""
