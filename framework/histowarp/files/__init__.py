"""Users' files other than images: tables, points, annotations and safe output."""
