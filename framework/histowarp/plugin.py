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
from histowarp.values.arrays import Array, Points
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.image import Image
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import MICROMETRES_PER, Length, parse_length
from histowarp.values.source import RGB, ArraySource, Channel, ImageInfo, ImageSource
from histowarp.values.transform import IDENTITY, Affine, Transform, rotation
from histowarp.values.verdict import Judgement, Verdict

__all__ = [
    "Judge",
    "Metric",
    "Objective",
    "Trial",
    "FeatureExtractor",
    "Optimizer",
    "ParametricModel",
    "TransformModel",
    "Component",
    "component",
    "option",
    "Layout",
    "Reader",
    "Selection",
    "Tile",
    "TileSink",
    "Writer",
    "API_VERSION",
    "hookimpl",
    "DenseSolver",
    "Flow",
    "Preprocessor",
    "Solver",
    "Stage",
    "Appearance",
    "Side",
    "State",
    "Array",
    "Points",
    "InputError",
    "Grid",
    "Window",
    "Image",
    "Landmarks",
    "MICROMETRES_PER",
    "Length",
    "parse_length",
    "RGB",
    "ArraySource",
    "Channel",
    "ImageInfo",
    "ImageSource",
    "IDENTITY",
    "Affine",
    "Transform",
    "rotation",
    "Judgement",
    "Verdict",
]
