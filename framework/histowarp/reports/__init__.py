"""Pictures and offline pages that show results."""
