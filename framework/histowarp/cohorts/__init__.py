"""Many pairs at once: manifests, workers, resuming, `batch`, `compare` and `tune`."""
