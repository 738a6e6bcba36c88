"""Finds and checks poses, for `pose-search`, `pieces` and the judge."""
