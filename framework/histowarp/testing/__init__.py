"""For plugin authors' tests: a phantom with known truth, and a check of any component."""

from histowarp.testing.anatomy import Block
from histowarp.testing.conformance import check_component
from histowarp.testing.cutting import Cut
from histowarp.testing.phantoms import Phantom, phantom
from histowarp.testing.scans import block_to_scan, phantom_scan

__all__ = ["Block", "Cut", "Phantom", "block_to_scan", "check_component", "phantom", "phantom_scan"]
