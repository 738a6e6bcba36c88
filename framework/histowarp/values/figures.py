"""Numbers as tables and pages show them."""

import math


def figure(value: object) -> str:
    """Show a number to three digits, and nothing for a missing one."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
