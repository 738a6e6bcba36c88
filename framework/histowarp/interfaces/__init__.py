"""One small contract for each kind of component, and the hooks that announce components."""
