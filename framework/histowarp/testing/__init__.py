"""For plugin authors' tests: a phantom with known truth, and a check of any component."""

from histowarp.testing.anatomy import Block
from histowarp.testing.conformance import check_component
from histowarp.testing.cutting import Cut
from histowarp.testing.phantoms import Phantom, phantom

__all__ = ["Block", "Cut", "Phantom", "check_component", "phantom"]
