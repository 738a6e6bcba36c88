"""Tunes a pipeline's numeric options over a cohort."""
