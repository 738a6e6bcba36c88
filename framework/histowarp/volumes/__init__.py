"""Stacks sections into a volume, and locates them in a scan."""
