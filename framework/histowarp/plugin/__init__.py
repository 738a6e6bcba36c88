"""What a method imports, beside `histowarp.numerics`. Importing it loads nothing heavy.

The names that only file formats or volumes need are listed in `formats` and `volumes`.
"""

from typing import Any

from histowarp.interfaces.assessment import Judge, Metric, Objective, Trial
from histowarp.interfaces.backends import (
    FeatureExtractor,
    Optimizer,
    ParametricModel,
    TransformModel,
)
from histowarp.interfaces.component import Component, component, option
from histowarp.interfaces.findings import (
    Depth,
    Doubt,
    Finding,
    GuidedPose,
    Note,
    PartOfWhole,
    PoseLead,
    PoseLimits,
)
from histowarp.interfaces.hooks import API_VERSION as API_VERSION
from histowarp.interfaces.hooks import hookimpl
from histowarp.interfaces.judgement import Judgement, Stray
from histowarp.interfaces.loading import load_once
from histowarp.interfaces.matching import Matcher, Segmenter
from histowarp.interfaces.side import Appearance, Side
from histowarp.interfaces.stages import DenseSolver, Flow, Preprocessor, Solver, Stage
from histowarp.interfaces.state import State
from histowarp.plugin import formats, volumes
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid, Window
from histowarp.values.image import Colours, Image
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import Length, parse_length
from histowarp.values.transform import IDENTITY, Affine, Transform, rotation
from histowarp.values.verdict import Verdict

__all__ = [
    "IDENTITY",
    "Affine",
    "Appearance",
    "Array",
    "Colours",
    "Component",
    "DenseSolver",
    "Depth",
    "Doubt",
    "FeatureExtractor",
    "Finding",
    "Flow",
    "Frame",
    "Grid",
    "GuidedPose",
    "Image",
    "InputError",
    "Judge",
    "Judgement",
    "Landmarks",
    "Length",
    "Matcher",
    "Metric",
    "Note",
    "Objective",
    "Optimizer",
    "ParametricModel",
    "PartOfWhole",
    "Points",
    "PoseLead",
    "PoseLimits",
    "Preprocessor",
    "Segmenter",
    "Side",
    "Solver",
    "Stage",
    "State",
    "Stray",
    "Transform",
    "TransformModel",
    "Trial",
    "Verdict",
    "Window",
    "box_of",
    "component",
    "hookimpl",
    "load_once",
    "option",
    "parse_length",
    "rotation",
]


def __getattr__(name: str) -> Any:
    """Let the names of `formats` and `volumes` be imported from here too."""
    for module in (formats, volumes):
        if name in module.__all__:
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
