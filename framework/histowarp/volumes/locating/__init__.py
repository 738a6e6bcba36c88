"""Finds sections in an MRI or CT."""
