"""From a spec to a checked pipeline, and from a pipeline to a judged transform."""
