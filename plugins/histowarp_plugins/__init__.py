"""The built-in components and presets. They use only the public API."""
