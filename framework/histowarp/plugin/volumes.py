"""The further names that a method for a stack or a scan needs."""

from histowarp.interfaces.planes import Fit, PlaneFinder, PlaneLimits, Section, Support
from histowarp.interfaces.stacks import Alignment, Link, StackAligner, StackImage
from histowarp.values.volume import Plane, Volume

__all__ = [
    "Alignment",
    "Fit",
    "Link",
    "Plane",
    "PlaneFinder",
    "PlaneLimits",
    "Section",
    "StackAligner",
    "StackImage",
    "Support",
    "Volume",
]
