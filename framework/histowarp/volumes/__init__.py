"""Stacks sections into a volume."""
