"""Built-in stack aligners."""
