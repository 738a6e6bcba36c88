"""Runs in napari: lazy layers, a panel to correct them, and the plugin's hooks."""
