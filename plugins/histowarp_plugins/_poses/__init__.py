"""Finds poses and ranks them against their rivals, for `pose-search`, `pieces` and the judge."""
