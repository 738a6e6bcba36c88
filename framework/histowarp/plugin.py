"""All that a plugin imports, beside `histowarp.numerics`. Importing it loads nothing heavy."""

from histowarp.interfaces.assessment import Judge, Metric, Objective, Trial
from histowarp.interfaces.backends import (
    FeatureExtractor,
    Optimizer,
    ParametricModel,
    TransformModel,
)
from histowarp.interfaces.component import Component, component, option
from histowarp.interfaces.formats import Layout, Reader, Selection, Tile, TileSink, Writer
from histowarp.interfaces.hooks import API_VERSION, hookimpl
from histowarp.interfaces.stages import DenseSolver, Flow, Preprocessor, Solver, Stage
from histowarp.interfaces.state import Appearance, Side, State
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.image import Image
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import MICROMETRES_PER, Length, parse_length
from histowarp.values.source import RGB, ArraySource, Channel, ImageInfo, ImageSource, usable_type
from histowarp.values.transform import IDENTITY, Affine, Transform, rotation
from histowarp.values.verdict import Judgement, Verdict

__all__ = [
    "API_VERSION",
    "IDENTITY",
    "MICROMETRES_PER",
    "RGB",
    "Affine",
    "Appearance",
    "Array",
    "ArraySource",
    "Channel",
    "Component",
    "DenseSolver",
    "FeatureExtractor",
    "Flow",
    "Grid",
    "Image",
    "ImageInfo",
    "ImageSource",
    "InputError",
    "Judge",
    "Judgement",
    "Landmarks",
    "Layout",
    "Length",
    "Metric",
    "Objective",
    "Optimizer",
    "ParametricModel",
    "Points",
    "Preprocessor",
    "Reader",
    "Selection",
    "Side",
    "Solver",
    "Stage",
    "State",
    "Tile",
    "TileSink",
    "Transform",
    "TransformModel",
    "Trial",
    "Verdict",
    "Window",
    "Writer",
    "box_of",
    "component",
    "hookimpl",
    "option",
    "parse_length",
    "rotation",
    "usable_type",
]
